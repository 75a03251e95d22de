cmake_minimum_required(VERSION 3.25)
project(HoistScale LANGUAGES CXX)

find_package(Fusewright REQUIRED)
fusewright_add_plugin(hoist_scale hoist_scale.cpp)
