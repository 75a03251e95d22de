#include <algorithm>
#include <barrier>
#include <random>
#include <thread>

#include "support.hpp"
#include "threads/pool.hpp"

namespace fusewright::cpu {
namespace {

constexpr std::array pools{Threads::Pool::Own, Threads::Pool::OpenMp};

// Phases of random sizes. Gives how often a task ran other than once, or shared its seat.
int faults_in_random_phases(Team& team, unsigned seed, int phases) {
  std::mt19937 random(seed);
  std::atomic<int> faults = 0;
  std::vector<std::atomic<bool>> is_seated(team.seats());
  for (int phase = 0; phase < phases; ++phase) {
    std::vector<int64_t> parts(random() % 4);
    std::vector<std::vector<int>> runs;
    runs.reserve(parts.size());
    for (int64_t& count : parts)
      runs.emplace_back(count = random() % 3 == 0 ? random() % 3 : random() % 40);
    team.share_out(parts, phase % 2 == 1, [&](size_t job, int64_t part, int seat) {
      faults += is_seated.at(seat).exchange(true) ? 1 : 0;
      ++runs.at(job).at(part);
      is_seated[seat] = false;
    });
    for (const std::vector<int>& job : runs) faults += job.size() - std::ranges::count(job, 1);
  }
  return faults;
}

// Runs task(part, seat) for one part in each seat: no task ends before all have begun.
void in_every_seat(Team& team, const std::function<void(int64_t, int)>& task) {
  const int64_t parts = team.seats();
  std::barrier all(parts);
  team.share_out({&parts, 1}, false, [&](size_t, int64_t part, int seat) {
    all.arrive_and_wait();
    task(part, seat);
  });
}

TEST(Team, EveryTaskRunsOnce) {
  for (const Threads::Pool pool : pools) {
    for (const int count : {1, 2, 5}) {
      with_team({count, pool},
                [&](Team& team) { EXPECT_EQ(faults_in_random_phases(team, count, 2000), 0); });
    }
  }
}

TEST(Team, CallersMayWorkAtTheSameTime) {
  std::vector<std::jthread> callers;
  callers.reserve(4);
  for (unsigned caller = 0; caller < 4; ++caller) {
    callers.emplace_back([caller] {
      for (unsigned run = 0; run < 200; ++run) {
        with_team({8, Threads::Pool::Own}, [&](Team& team) {
          EXPECT_EQ(faults_in_random_phases(team, caller * 1000 + run, 5), 0);
        });
      }
    });
  }
}

TEST(Team, APhaseDoesNotWaitForHelpersThatNeverCome) {
  Team team(4);
  const int64_t parts = 8;
  std::vector<int64_t> order;
  const auto note = [&](size_t, int64_t part, int) { order.push_back(part); };
  team.share_out({&parts, 1}, true, note);
  EXPECT_EQ(order, (std::vector<int64_t>{1, 0, 3, 2, 5, 4, 7, 6}));
}

TEST(Team, EachSeatStartsOnItsOwnShareAfterItsHelperHasSlept) {
  for (const Threads::Pool pool : pools) {
    with_team({3, pool}, [](Team& team) {
      for (int phase = 0; phase < 3; ++phase) {
        in_every_seat(team, [](int64_t part, int seat) { EXPECT_EQ(part, seat); });
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      }
    });
  }
}

TEST(Team, HelpersRoundAsTheirLeaderDoes) {
  with_team({2, Threads::Pool::Own}, [](Team& team) {
    for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_TONEAREST}) {
      std::fesetround(mode);
      in_every_seat(team, [mode](int64_t, int) { EXPECT_EQ(std::fegetround(), mode); });
    }
  });
}

TEST(Team, TheFirstJobThatThrowsIsHeardAndAllRun) {
  for (const Threads::Pool pool : pools) {
    std::atomic<int> runs = 0;
    std::vector<std::function<void()>> jobs(20);
    for (size_t i = 0; i < jobs.size(); ++i) {
      jobs[i] = [i, &runs] {
        ++runs;
        if (i % 7 == 6) fail("job ", i, '.');
      };
    }
    EXPECT_TRUE(test::fails_with([&] { run_in_parallel(jobs, {3, pool}); }, "job 6."));
    EXPECT_EQ(runs, 20);
  }
}

}  // namespace
}  // namespace fusewright::cpu
