cmake_minimum_required(VERSION 3.25)
project(ExampleOperators LANGUAGES CXX)

find_package(Fusewright REQUIRED)
fusewright_add_plugin(example_operators operators.cpp)
