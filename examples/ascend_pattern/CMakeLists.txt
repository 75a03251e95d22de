cmake_minimum_required(VERSION 3.25)
project(GatePattern LANGUAGES CXX)

find_package(Fusewright REQUIRED)
fusewright_add_plugin(gate_pattern gate_pattern.cpp)
