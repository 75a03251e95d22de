fusewright_add_plugin(rewrite rewrite.cpp)
