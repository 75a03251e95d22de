fusewright_add_plugin(fwir plugin.cpp)
