fusewright_add_plugin(reference interpreter.cpp plugin.cpp price.cpp)
