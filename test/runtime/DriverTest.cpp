// Subgraphs, and the drivers that the C API hands them to.
#include "Wrapped.h"

namespace tinsmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Each of its two subgraphs is a pair of factors.
Program partitionedProgram() {
  Program program = sampleProgram();
  program.entries.clear();
  program.weights = {chunkOf({2, 3}), chunkOf({10, -1}, 64)};
  program.weightBytes = 72;
  EntryPoint &entry = addEntry(program, "subgraph");
  entry.inputs = {{"x", TIN_TYPE_FLOAT32, {{2, ""}}}};
  entry.outputs = {{"y", TIN_TYPE_FLOAT32, {{2, ""}}}};
  for (uint64_t offset : {0, 64})
    entry.launches.push_back({"subgraph",
                              "npu",
                              {"/Mul" + std::to_string(offset)},
                              "",
                              {{"factors", offset, 8, entry.inputs, entry.outputs}}});
  return program;
}

class DriverTest : public testing::Test {
protected:
  struct State {
    DriverTest *owner;
    const float *factors;
  };

  static const char *prepare(void *user, const tin_subgraph *subgraph, const void *program,
                             size_t bytes, void **state) {
    auto *self = static_cast<DriverTest *>(user);
    EXPECT_EQ(bytes, 8U);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(program) % 64, 0U);
    EXPECT_STREQ(tin_subgraph_format(subgraph), "factors");
    EXPECT_EQ(tin_subgraph_input_count(subgraph), 1U);
    EXPECT_EQ(tin_subgraph_output_count(subgraph), 1U);
    EXPECT_STREQ(tin_tensor_info_name(tin_subgraph_input(subgraph, 0)), "x");
    EXPECT_STREQ(tin_tensor_info_name(tin_subgraph_output(subgraph, 0)), "y");
    if (self->live == self->capacity)
      return "the NPU is full";
    ++self->live;
    *state = new State{self, static_cast<const float *>(program)};
    return nullptr;
  }

  static const char *multiply(void *state, const void *const *inputs, void *const *outputs) {
    auto [owner, factors] = *static_cast<State *>(state);
    for (int i = 0; i < 2; ++i)
      static_cast<float *>(outputs[0])[i] = static_cast<const float *>(inputs[0])[i] * factors[i];
    return owner->complaint;
  }

  static void release(void *state) {
    --static_cast<State *>(state)->owner->live;
    delete static_cast<State *>(state);
  }

  tin_status open(const std::vector<tin_driver> &drivers) {
    tin_session_options options;
    tin_session_options_init(&options);
    options.drivers = drivers.data();
    options.driver_count = drivers.size();
    tin_session *opened = nullptr;
    tin_status status = tin_session_create(model.get(), &options, &opened);
    session.reset(opened);
    return status;
  }

  tin_status run() {
    static const float x[] = {1, 5};
    const int64_t extent = 2;
    require(tin_session_set_input(session.get(), 0, TIN_TYPE_FLOAT32, 1, &extent, x));
    return tin_session_run(session.get());
  }

  int live = 0, capacity = 2;
  const char *complaint = nullptr;
  tin_driver driver{"factors", this, prepare, multiply, release};
  Model model = load({partitionedProgram()});
  Session session{nullptr, tin_session_destroy};
};

TEST_F(DriverTest, EachAllocationMayFail) {
  api::Model wrapped = loadWrapped(partitionedProgram());
  failEachAllocation([&](const tin_allocator *failing) {
    api::Session own(wrapped, allocatingFrom(failing).driver(driver));
    const float x[] = {1, 5};
    own.setInput("x", x, {2});
    own.run();
    EXPECT_THAT(elementsOf(own.output(0)), ElementsAre(20, -15));
  });
  EXPECT_EQ(live, 0);
}

TEST_F(DriverTest, RunsEachSubgraphAndReleasesIt) {
  require(open({{"other", nullptr, prepare, multiply, nullptr}, driver}));
  require(run());
  EXPECT_THAT(outputOf<float>(session), ElementsAre(20, -15));
  EXPECT_EQ(live, 2);
  session.reset();
  EXPECT_EQ(live, 0);
}

TEST_F(DriverTest, NamesTheMissingDriver) {
  EXPECT_THAT(outcome(open({})),
              HasSubstr(failure(TIN_ERROR_UNSUPPORTED, "part of the model is for 'npu', and needs "
                                                       "a driver of the format 'factors'")));
}

TEST_F(DriverTest, RefusesAnIncompleteDriver) {
  driver.run = nullptr;
  EXPECT_EQ(open({driver}), TIN_ERROR_INVALID_ARGUMENT);
}

TEST_F(DriverTest, ReleasesTheOthersIfOneCannotBeLoaded) {
  capacity = 1;
  EXPECT_THAT(outcome(open({driver})),
              testing::AllOf(HasSubstr("/Mul64"), HasSubstr("the NPU is full")));
  EXPECT_EQ(live, 0);
}

TEST_F(DriverTest, PassesOnAFailureAndRunsAgain) {
  require(open({driver}));
  complaint = "too hot";
  EXPECT_THAT(outcome(run()), testing::AllOf(HasSubstr(failure(TIN_ERROR_RUN_FAILED, "")),
                                             HasSubstr("/Mul0"), HasSubstr("too hot")));
  complaint = nullptr;
  EXPECT_EQ(outcome(run()), "ok");
}

TEST_F(DriverTest, RefusesASubgraphOutsideTheWeights) {
  Program program = partitionedProgram();
  program.entries[0].launches[1].subgraph = {{"factors", 64, 9, {}, {}}};
  EXPECT_THAT(outcomeOfLoading(bytesOf({program})), HasSubstr("a subgraph lies outside"));
}

} // namespace
} // namespace tinsmith::test
