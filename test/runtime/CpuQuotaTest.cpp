// The quota of processor time, from copies of the kernel's files.
#include "Platform/Linux/CpuQuota.h"
#include "Fixtures.h"

#include <filesystem>

namespace tinsmith::test {
namespace {

class CpuQuota : public FolderTest {
protected:
  size_t with(const std::map<std::string, std::string> &files) {
    for (const auto &[name, text] : files) {
      std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
      write(name, text + "\n");
    }
    return runtime::platform::cpuQuota(folder.c_str());
  }

  const std::string groups = "proc/self/cgroup", mounts = "proc/self/mountinfo";
};

TEST_F(CpuQuota, OfVersion2IsTheTightestOnTheWayUp) {
  EXPECT_EQ(with({}), SIZE_MAX);
  std::string overlay = "1 0 0:1 / / rw - overlay overlay lowerdir=" + std::string(20000, 'x');
  EXPECT_EQ(with({{groups, "0::/pod/app"},
                  {mounts, overlay + "\n9 1 0:2 / /cg rw shared:4 - cgroup2 cgroup2 rw"},
                  {"cg/pod/app/cpu.max", "max 100000"}}),
            SIZE_MAX);
  EXPECT_EQ(with({{"cg/pod/app/cpu.max", "800000 100000"}}), 8U);
  EXPECT_EQ(with({{"cg/pod/cpu.max", "250000 100000"}}), 3U);
  EXPECT_EQ(with({{"cg/cpu.max", "1000 100000"}}), 1U);
}

TEST_F(CpuQuota, OfVersion1IsFoundThroughAContainersMount) {
  EXPECT_EQ(with({{groups, "5:cpuset:/other\n4:cpu,cpuacct:/docker/1/job\n0::/"},
                  {mounts, "7 1 0:2 /other /set rw - cgroup cgroup rw,cpuset\n"
                           "8 1 0:3 /docker/12 /foreign rw - cgroup cgroup rw,cpu,cpuacct\n"
                           "9 1 0:3 /docker/1 /c\\040g rw - cgroup cgroup rw,cpu,cpuacct"},
                  {"foreign/cpu.cfs_quota_us", "1"},
                  {"foreign/cpu.cfs_period_us", "1"},
                  {"c g/cpu.cfs_quota_us", "-1"},
                  {"c g/cpu.cfs_period_us", "50000"}}),
            SIZE_MAX);
  EXPECT_EQ(with({{"c g/cpu.cfs_quota_us", "200000"}}), 4U);
  EXPECT_EQ(with({{"c g/job/cpu.cfs_quota_us", "20"}, {"c g/job/cpu.cfs_period_us", "10"}}), 2U);
}

TEST_F(CpuQuota, MalformedFilesMeanNone) {
  EXPECT_EQ(
      with({{groups, "\nnonsense\n0::/"},
            {mounts, "\n - \n - cgroup2\n1 - cgroup2 a b\n9 1 0:2 / /cg rw - cgroup2 none rw"},
            {"cg/cpu.max", "5 0"}}),
      SIZE_MAX);
}

} // namespace
} // namespace tinsmith::test
