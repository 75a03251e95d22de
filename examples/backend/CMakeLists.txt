cmake_minimum_required(VERSION 3.25)
project(PointwiseBackend LANGUAGES CXX)

find_package(Fusewright REQUIRED)
fusewright_add_plugin(pointwise pointwise.cpp)
