// The .npy reader and writer of tin-run.
#include "Npy.h"
#include "Fixtures.h"

#include <numeric>

namespace tinsmith::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Shorts = std::vector<uint16_t>;

Shorts elementsOf(const npy::Array &array) {
  const auto *first = reinterpret_cast<const uint16_t *>(array.data.data());
  return {first, first + array.data.size() / 2};
}

std::string errorOf(const std::string &file) {
  try {
    npy::parse(file);
    return "";
  } catch (const std::runtime_error &error) {
    return error.what();
  }
}

TEST(Npy, ReadsEachVersion) {
  for (char version : {1, 2, 3}) {
    npy::Array array = npy::parse(npyFile(npyDictionary("<u2", "(1, 2)"), Shorts{5, 6}, version));
    EXPECT_EQ(array.type, TIN_TYPE_UINT16);
    EXPECT_THAT(array.shape, ElementsAre(1, 2));
    EXPECT_THAT(elementsOf(array), ElementsAre(5, 6));
  }
}

TEST(Npy, ReadsScalarsEmptyArraysAndOtherSpellings) {
  EXPECT_THAT(elementsOf(npy::parse(npyFile(npyDictionary("<u2", "()", true), Shorts{9}))),
              ElementsAre(9));
  EXPECT_THAT(npy::parse(npyFile(npyDictionary("<u2", "(2, 0)", true), Shorts{})).shape,
              ElementsAre(2, 0));
  std::string terse = R"({"shape":(1L,),"fortran_order":False,"descr":"u2"})";
  EXPECT_THAT(npy::parse(npyFile(terse, Shorts{9})).shape, ElementsAre(1));
}

TEST(Npy, UndoesFortranOrderAndBigEndian) {
  // numpy.arange(12).reshape(2, 3, 2).ravel("F")
  Shorts stored = {0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, expected(12);
  std::iota(expected.begin(), expected.end(), 0);
  EXPECT_EQ(elementsOf(npy::parse(npyFile(npyDictionary("<u2", "(2, 3, 2)", true), stored))),
            expected);
  for (uint16_t &element : stored)
    element <<= 8;
  EXPECT_EQ(elementsOf(npy::parse(npyFile(npyDictionary(">u2", "(2, 3, 2)", true), stored))),
            expected);
}

TEST(Npy, RefusesEveryTruncation) {
  std::string file = npyFile(npyDictionary("<u2", "(2,)"), Shorts{1, 2});
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_NE(errorOf(file.substr(0, size)), "") << size;
  std::string dictionary = npyDictionary("<u2", "(2,)");
  for (size_t size = 0; size < dictionary.size(); ++size)
    EXPECT_THAT(errorOf(npyFile(dictionary.substr(0, size), Shorts{1, 2})), HasSubstr("malformed"));
}

TEST(Npy, NamesWhatItCannotRead) {
  auto errorFor = [](const std::string &dictionary) {
    return errorOf(npyFile(dictionary, Shorts{1}));
  };
  EXPECT_THAT(errorOf("PK\3\4"), HasSubstr(".npz"));
  EXPECT_THAT(errorOf("1,2,3"), HasSubstr("not a .npy file"));
  EXPECT_THAT(errorOf(npyFile("{}", Shorts{}, 4)), HasSubstr("version 4"));
  EXPECT_THAT(errorFor(npyDictionary("|O", "()")), HasSubstr("'|O' is not supported"));
  EXPECT_THAT(errorFor(npyDictionary("", "()")), HasSubstr("'' is not supported"));
  EXPECT_THAT(errorFor("{'descr': [('a', '<u2')]}"), HasSubstr("records"));
  EXPECT_THAT(errorFor(npyDictionary("<u2", "(-1,)")), HasSubstr("malformed"));
  EXPECT_THAT(errorFor(npyDictionary("<u2", "(4294967296, 4294967296)")), HasSubstr("cut short"));
}

TEST(Npy, WritesAnAlignedHeaderInNumPysSpelling) {
  std::string dictionary = npyDictionary("<f4", "(3,)");
  dictionary.resize(117, ' ');
  EXPECT_EQ(npy::header(TIN_TYPE_FLOAT32, {3}), npyFile(dictionary, Shorts{}));
  EXPECT_THAT(npy::header(TIN_TYPE_BOOL, {}), HasSubstr(npyDictionary("|b1", "()")));
  for (tin_type type = 0; type < 32; ++type)
    if (tin_type_bits(type) != 0)
      EXPECT_EQ(npy::parse(npy::header(type, {2, 0}), type).type, type);
}

} // namespace
} // namespace tinsmith::test
