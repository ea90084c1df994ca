// Options behind their handle, what they switch on, and loading from a stream.
#include "Wrapped.h"

namespace tinsmith::test {
namespace {

TEST(Options, GiveBackCopiesOfWhatWasSet) {
  std::string name = "lookup";
  api::Options options;
  options.threads(3).stateCapacity(9).checkWeights(true).entry(name.c_str()).cpu("x86-64");
  options.device("0").disabledFeatures("subgroups").pipelineCache("shaders");
  name = "other";
  const tin_options *handle = options.get();
  EXPECT_EQ(tin_options_threads(handle), 3U);
  EXPECT_EQ(tin_options_state_capacity(handle), 9U);
  EXPECT_TRUE(tin_options_check_weights(handle));
  EXPECT_STREQ(tin_options_cpu(handle), "x86-64");
  EXPECT_STREQ(tin_options_device(handle), "0");
  EXPECT_STREQ(tin_options_pipeline_cache(handle), "shaders");
  EXPECT_THAT([&] { options.disabledFeatures("wings"); }, throwsWith("wings"));
  EXPECT_STREQ(tin_options_disabled_features(handle), "subgroups");

  api::Model model = loadWrapped(sampleProgram(), options);
  api::Session session(model, options);
  EXPECT_STREQ(tin_entry_name(session.entry()), "lookup");
  EXPECT_EQ(tin_session_thread_count(session.get()), 3U);
  EXPECT_EQ(tin_options_entry(options.entry(nullptr).get()), nullptr);
}

TEST(Options, SendEachUseOfMemoryToItsAllocator) {
  CountingAllocator tensors, workspace;
  api::Options options;
  options.allocator(TIN_MEMORY_TENSORS, &tensors.interface);
  options.allocator(TIN_MEMORY_WORKSPACE, &workspace.interface);
  EXPECT_EQ(tin_options_allocator(options.get(), TIN_MEMORY_TENSORS)->user, tensors.interface.user);
  api::Model model = loadWrapped(sampleProgram());
  api::Session session(model, options);
  runAffine(session, AffineCase(100));
  EXPECT_THAT(tensors.live,
              testing::ElementsAre(testing::Pair(session.output(0).data<float>(), 1600)));
  EXPECT_EQ(workspace.live.size(), 2U);
}

TEST(Options, LendThreadsThatMayRunOneAfterAnother) {
  size_t parts = 0;
  auto backwards = [](void *user, size_t count, void (*work)(void *, size_t), void *data) {
    *static_cast<size_t *>(user) += count;
    while (count > 0)
      work(data, --count);
  };
  api::Model model = loadWrapped(sampleProgram());
  api::Session session(model, api::Options().threadPool({&parts, 5, backwards}));
  AffineCase example(999);
  EXPECT_EQ(runAffine(session, example), example.expected);
  EXPECT_EQ(parts, 10U);
  EXPECT_THAT([&] { api::Session(model, api::Options().threadPool({})); },
              throwsWith("a thread pool needs"));
}

TEST(Stream, ReadsOneModelAndNoMore) {
  std::istringstream stream(bytesOf({sampleProgram()}) + "rest");
  auto trickle = [](void *user, void *data, size_t bytes) -> size_t {
    return static_cast<std::istream *>(user)->readsome(static_cast<char *>(data),
                                                       std::min<int>(bytes, 7));
  };
  tin_model *loaded = nullptr;
  require(tin_model_load_stream(trickle, &stream, nullptr, &loaded));
  Model model(loaded, tin_model_destroy);
  Session session = createSession(model);
  AffineCase example(3);
  require(example.run(session));
  EXPECT_EQ(outputOf<float>(session), example.expected);
  EXPECT_EQ(stream.get(), 'r');
}

TEST(Stream, RefusesWhatEndsEarlyOrLiesAboutItsSize) {
  std::string bytes = bytesOf({sampleProgram()});
  auto loading = [](const std::string &contents) {
    return [contents] {
      std::istringstream stream(contents);
      api::Model model(stream);
    };
  };
  EXPECT_THAT(loading(""), throwsWith("is empty"));
  for (size_t size : {size_t{10}, size_t{40}, bytes.size() - 1})
    EXPECT_THAT(loading(bytes.substr(0, size)), throwsWith("is cut short"));
  bytes[22] = 1;
  EXPECT_THAT(loading(bytes), throwsWith("fails its checksum"));
}

} // namespace
} // namespace tinsmith::test
