cmake_minimum_required(VERSION 3.25)
project(Sigmoid LANGUAGES CXX)

find_package(Fusewright REQUIRED)
fusewright_add_plugin(sigmoid sigmoid.cpp)
