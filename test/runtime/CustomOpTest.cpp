// Nodes that the caller's functions run.
#include "Wrapped.h"

namespace tinsmith::test {
namespace {

Program customProgram() {
  Program program = sampleProgram();
  program.entries.clear();
  EntryPoint &entry = addEntry(program, "custom");
  TensorDescription x{"x", TIN_TYPE_FLOAT32, {{std::nullopt, "n"}}};
  entry.inputs = entry.outputs = {x};
  CustomNodeDescription multiply{
      "acme.Multiply", {x, x}, {x}, {{"gain", std::vector{3.0F}}, {"mode", "fast"}}};
  entry.launches = {{"", "custom", {"/first"}, "", {}, multiply},
                    {"", "custom", {"/second"}, "", {}, {{"acme.Add", {x, x}, {x}, {}, true}}}};
  return program;
}

class CustomOpTest : public testing::Test {
protected:
  struct Multiplier {
    CustomOpTest *owner;
    float gain;
  };

  static const char *create(void *user, const tin_custom_node *node, void **state) {
    auto *self = static_cast<CustomOpTest *>(user);
    size_t count = 9;
    EXPECT_STREQ(tin_custom_node_op(node), "acme.Multiply");
    EXPECT_STREQ(tin_custom_node_string(node, "mode"), "fast");
    EXPECT_EQ(tin_custom_node_integers(node, "gain", &count), nullptr);
    EXPECT_EQ(count, 0U);
    if (self->complaint)
      return self->complaint;
    ++self->live;
    *state = new Multiplier{self, *tin_custom_node_floats(node, "gain", &count)};
    return nullptr;
  }

  static const char *multiply(void *state, const tin_tensor *const *inputs, size_t inputCount,
                              tin_tensor *const *outputs, size_t outputCount) {
    auto [owner, gain] = *static_cast<Multiplier *>(state);
    EXPECT_EQ(inputCount + 10 * outputCount, 12U);
    api::TensorRef a = inputs[0], b = inputs[1];
    for (size_t i = 0; i < a.size(); ++i)
      static_cast<float *>(tin_tensor_mutable_data(outputs[0]))[i] =
          gain * a.data<float>()[i] * b.data<float>()[i];
    return owner->complaint;
  }

  static const char *add(void *, tin_tensor *tensor, const tin_tensor *const *others, size_t) {
    api::TensorRef other = others[0];
    for (size_t i = 0; i < other.size(); ++i)
      static_cast<float *>(tin_tensor_mutable_data(tensor))[i] += other.data<float>()[i];
    return nullptr;
  }

  static void destroy(void *state) {
    --static_cast<Multiplier *>(state)->owner->live;
    delete static_cast<Multiplier *>(state);
  }

  api::Session open() {
    return api::Session(model, api::Options().customOp(second).customOp(first));
  }

  static std::vector<float> run(api::Session &session) {
    const float x[] = {1, 2, -3};
    session.setInput("x", x, {3});
    session.run();
    return elementsOf(session.output(0));
  }

  int live = 0;
  const char *complaint = nullptr;
  tin_custom_op first{"acme.Multiply", this, create, multiply, nullptr, destroy};
  tin_custom_op second{"acme.Add", nullptr, nullptr, nullptr, add, nullptr};
  api::Model model = loadWrapped(customProgram());
};

TEST_F(CustomOpTest, RunsBothFormsAndDestroysItsState) {
  {
    api::Session session = open();
    EXPECT_THAT(run(session), testing::ElementsAre(4, 14, 24));
    EXPECT_EQ(live, 1);
  }
  EXPECT_EQ(live, 0);
}

TEST_F(CustomOpTest, NamesTheNodeThatHasNoFunction) {
  second.run_in_place = nullptr;
  EXPECT_THAT([&] { open(); }, throwsWith("'acme.Add' in node '/second' was declared in place"));
  second.name = "Add";
  EXPECT_THAT([&] { open(); }, throwsWith("'acme.Add' in node '/second' has no function"));
  EXPECT_EQ(live, 0);
}

TEST_F(CustomOpTest, EachAllocationMayFail) {
  failEachAllocation([&](const tin_allocator *failing) {
    api::Session session(model, allocatingFrom(failing).customOp(second).customOp(first));
    EXPECT_THAT(run(session), testing::ElementsAre(4, 14, 24));
  });
  EXPECT_EQ(live, 0);
}

TEST_F(CustomOpTest, PassesOnComplaints) {
  api::Session session = open();
  complaint = "too hot";
  EXPECT_THAT([&] { run(session); }, throwsWith("in node '/first' failed: too hot"));
  EXPECT_THAT([&] { open(); }, throwsWith("could not be created: too hot"));
  EXPECT_EQ(live, 1);
}

} // namespace
} // namespace tinsmith::test
