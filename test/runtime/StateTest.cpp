// Outputs that feed inputs.
#include "Wrapped.h"

namespace tinsmith::test {
namespace {

using testing::ElementsAre;

Program statefulProgram() {
  Program program = sampleProgram();
  program.entries.clear();
  EntryPoint &entry = addEntry(program, "state");
  auto tensor = [](const char *name, const std::vector<std::string> &extents) {
    TensorDescription description{name, TIN_TYPE_FLOAT32, {}};
    for (const std::string &extent : extents)
      description.shape.push_back({std::nullopt, extent});
    return description;
  };
  entry.inputs = {tensor("x", {"rows", "n"}), tensor("past", {"rows", "length"}),
                  tensor("before", {"rows"})};
  entry.outputs = {tensor("history", {"rows", "length + n"}), tensor("totals", {"rows"})};
  entry.checks = {"the state has {0} rows, not {1}"};
  entry.states = {{1, 0, 1}, {2, 1, -1}};
  return program;
}

class StateTest : public testing::Test {
protected:
  void step(const std::vector<float> &x, int64_t rows = 2) {
    session.setInput("x", x.data(), {rows, int64_t(x.size()) / rows});
    session.run();
  }
  std::vector<float> history() { return elementsOf(session.output("history")); }
  std::vector<float> totals() { return elementsOf(session.output("totals")); }

  CountingAllocator allocator;
  api::Model model = loadWrapped(statefulProgram());
  api::Session session{
      model, api::Options().stateCapacity(4).allocator(TIN_MEMORY_STATE, &allocator.interface)};
};

TEST_F(StateTest, StaysInPlaceWithinItsCapacityAndMovesBeyondIt) {
  step({1, 2, 10, 20});
  const float *place = session.output(0).data<float>();
  size_t calls = allocator.calls;
  step({3, 30});
  step({4, 40});
  EXPECT_EQ(session.output(0).data<float>(), place);
  EXPECT_EQ(allocator.calls, calls);
  step({5, 50});
  EXPECT_THAT(history(), ElementsAre(1, 2, 3, 4, 5, 10, 20, 30, 40, 50));
  EXPECT_THAT(totals(), ElementsAre(13, 130));
  EXPECT_THAT(elementsOf(api::Tensor::viewItem(session.output(0), 1)),
              ElementsAre(10, 20, 30, 40, 50));
}

TEST_F(StateTest, StartsAfreshAtAnySizeAfterAReset) {
  step({1, 10});
  EXPECT_THAT([&] { step({7}, 1); }, throwsWith("the state has 2 rows, not 1"));
  size_t calls = allocator.calls;
  session.resetState();
  step({7, 8, 9}, 3);
  EXPECT_THAT(history(), ElementsAre(7, 8, 9));
  EXPECT_THAT(totals(), ElementsAre(7, 8, 9));
  EXPECT_EQ(allocator.calls, calls);
}

TEST_F(StateTest, SurvivesAFailedRun) {
  EXPECT_THAT([&] { step({-1, 0, 0}, 3); }, throwsWith("out of range"));
  step({1, 10});
  EXPECT_THAT([&] { step({-1, 0, 0, 0, 0, 0, 0, 0, 0, 0}); }, throwsWith("out of range"));
  allocator.failingCall = allocator.calls;
  EXPECT_THAT([&] { step(std::vector<float>(100)); }, throwsWith("out of memory"));
  step({2, 20});
  EXPECT_THAT(history(), ElementsAre(1, 2, 10, 20));
  EXPECT_THAT(totals(), ElementsAre(3, 30));
}

TEST_F(StateTest, SurvivesARefusedInput) {
  EXPECT_EQ(tin_session_state(session.get(), 0), nullptr);
  step({1, 2, 10, 20});
  api::Tensor doubles(TIN_TYPE_FLOAT64, {2, 1}), flat(TIN_TYPE_FLOAT32, {2}),
      large(TIN_TYPE_FLOAT32, {2, 5000});
  EXPECT_THAT([&] { session.setInput("past", doubles); }, throwsWith("float64"));
  EXPECT_THAT([&] { session.setInput("past", flat); }, throwsWith("has shape [2]"));
  EXPECT_THAT([&] { session.setInput<float>("past", nullptr, {7, 7}); }, throwsWith("null data"));
  allocator.failingCall = allocator.calls;
  EXPECT_THAT([&] { session.setInput("past", large); }, throwsWith("out of memory"));
  EXPECT_THAT(elementsOf(tin_session_state(session.get(), 0)), ElementsAre(1, 2, 10, 20));
  session.setInput("past", tin_session_state(session.get(), 0));
  step({3, 30});
  EXPECT_THAT(history(), ElementsAre(1, 2, 3, 10, 20, 30));
}

TEST_F(StateTest, CanBeReplacedEvenByAPartOfItself) {
  step({1, 2, 10, 20});
  EXPECT_THAT([&] { session.setInput("x", session.output(0)); }, throwsWith("copy it first"));
  session.setInput("past", api::Tensor::viewItem(session.output(0), 1));
  session.setInput("before", api::Tensor(TIN_TYPE_FLOAT32, {1}));
  step({30}, 1);
  EXPECT_THAT(history(), ElementsAre(10, 20, 30));
  EXPECT_THAT(totals(), ElementsAre(30));
}

TEST_F(StateTest, IsTruncatedWhereItLiesIfItGrows) {
  EXPECT_EQ(session.stateLength(), 0U);
  step({1, 2, 3, 10, 20, 30});
  const float *place = session.output(0).data<float>();
  size_t calls = allocator.calls;
  EXPECT_THAT([&] { session.truncateState(4); }, throwsWith("they hold only 3"));
  session.truncateState(1);
  EXPECT_EQ(session.stateLength(), 1U);
  EXPECT_THAT(history(), ElementsAre(1, 10));
  EXPECT_THAT(totals(), ElementsAre(1, 10));
  EXPECT_EQ(allocator.calls, calls);
  step({4, 40});
  EXPECT_EQ(session.output(0).data<float>(), place);
  EXPECT_THAT(history(), ElementsAre(1, 4, 10, 40));
  EXPECT_THAT([&] { step({7}, 1); }, throwsWith("still holds 2 tokens"));
}

TEST_F(StateTest, EachAllocationMayFail) {
  failEachAllocation([&](const tin_allocator *failing) {
    api::Model own = loadWrapped(statefulProgram(), allocatingFrom(failing));
    api::Session growing(own, allocatingFrom(failing).threads(3));
    for (int64_t length : {1, 100, 1000}) {
      std::vector<float> x(2 * length, 1);
      growing.setInput("x", x.data(), {2, length});
      growing.run();
    }
    growing.setInput("past", api::Tensor(TIN_TYPE_FLOAT32, {2, 5000}));
  });
}

TEST_F(StateTest, IsDescribedAndVerified) {
  EXPECT_EQ(tin_entry_state_count(session.entry()), 2U);
  EXPECT_EQ(tin_entry_state_input(session.entry(), 1), 2U);
  EXPECT_EQ(tin_entry_state_output(session.entry(), 1), 1U);
  EXPECT_EQ(tin_entry_state_axis(session.entry(), 1), -1);
  EXPECT_EQ(tin_entry_state_length_axis(session.entry(), 0), 1);
  EXPECT_EQ(tin_entry_state_type(session.entry(), 0), TIN_TYPE_FLOAT32);
  for (StateDescription wrong :
       {StateDescription{3, 0, 0}, {1, 1, 0}, {1, 0, 2}, {1, 0, -1, 2}, {1, 0, 1, 0}}) {
    Program program = statefulProgram();
    program.entries[0].states = {wrong};
    EXPECT_THAT([&] { loadWrapped(program); }, throwsWith("malformed"));
  }
}

} // namespace
} // namespace tinsmith::test
