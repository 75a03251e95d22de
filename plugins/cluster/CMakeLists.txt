fusewright_add_plugin(cluster cluster.cpp)
