// On folders that are laid out as /proc and /sys are on each kind of system.
#include "common/cgroups.hpp"

#include "support.hpp"

namespace fusewright::core {
namespace {

struct System : test::Scratch {
  System(const char* groups, const std::string& mounts) {
    write("proc/self/cgroup", groups);
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n" + mounts);
  }
  void set(const std::string& file, const char* value) const {
    write("sys/fs/cgroup/" + file, text(value, '\n'));
  }
  std::optional<double> cores() const { return cgroup_cores(path()); }
  std::optional<double> bytes() const { return cgroup_memory_bytes(path()); }
};

constexpr const char* version_2 = "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n";

std::string version_1(const char* top) {
  return text("31 22 0:27 ", top, " /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n",
              "32 22 0:28 ", top, " /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n",
              "33 22 0:29 ", top, " /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n",
              "34 22 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
}

TEST(Cgroups, AContainerOfVersion2) {
  const System system("0::/\n", version_2);
  system.set("cpu.max", "max 100000");
  system.set("memory.max", "max");
  EXPECT_EQ(system.cores(), std::nullopt);
  EXPECT_EQ(system.bytes(), std::nullopt);
  system.set("cpu.max", "150000 100000");
  system.set("memory.max", "536870912");
  EXPECT_EQ(system.cores(), 1.5);
  EXPECT_EQ(system.bytes(), 536870912);
}

TEST(Cgroups, TheTightestGroupAboveCounts) {
  const System system("0::/pods/pod1/app\n", version_2);
  system.set("pods/cpu.max", "800000 100000");
  system.set("pods/pod1/cpu.max", "100000 50000");
  system.set("pods/pod1/app/cpu.max", "400000 100000");
  system.set("pods/pod2/cpu.max", "10000 100000");
  system.set("pods/memory.max", "1000");
  system.set("pods/pod1/app/memory.max", "max");
  EXPECT_EQ(system.cores(), 2);
  EXPECT_EQ(system.bytes(), 1000);
}

TEST(Cgroups, AContainerOfVersion1HasItsOwnGroupAtTheTopOfTheMount) {
  const System system("5:cpuset:/a\\x2db\n4:cpu,cpuacct:/a\\x2db\n3:memory:/a\\x2db\n0::/\n",
                      version_1("/a\\134x2db"));
  system.set("cpu,cpuacct/cpu.cfs_quota_us", "50000");
  system.set("cpu,cpuacct/cpu.cfs_period_us", "100000");
  system.set("memory/memory.limit_in_bytes", "4096");
  EXPECT_EQ(system.cores(), 0.5);
  EXPECT_EQ(system.bytes(), 4096);
}

TEST(Cgroups, AHostOfVersion1) {
  const System system("0::/\n4:cpu,cpuacct:/jobs/7\n3:memory:/other\n", version_1("/"));
  for (const char* group : {"cpu,cpuacct/", "cpu,cpuacct/jobs/7/"}) {
    system.set(text(group, "cpu.cfs_quota_us"), "-1");
    system.set(text(group, "cpu.cfs_period_us"), "100000");
  }
  EXPECT_EQ(system.cores(), std::nullopt);
  system.set("cpu,cpuacct/jobs/7/cpu.cfs_quota_us", "300000");
  system.set("memory/memory.limit_in_bytes", "9223372036854771712");
  system.set("memory/other/memory.limit_in_bytes", "8192");
  EXPECT_EQ(system.cores(), 3);
  EXPECT_EQ(system.bytes(), 8192);
}

TEST(Cgroups, ASystemThatShowsNoneHasNoLimit) {
  EXPECT_EQ(cgroup_cores(test::Scratch().path()), std::nullopt);
  EXPECT_EQ(System("0::/\n", "").bytes(), std::nullopt);
}

}  // namespace
}  // namespace fusewright::core
