cmake_minimum_required(VERSION 3.25)
project(Doubling LANGUAGES C)

find_package(Fusewright REQUIRED)
fusewright_add_plugin(doubling doubling.c)
