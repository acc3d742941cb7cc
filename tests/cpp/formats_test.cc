#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <fstream>
#include <limits>

#include "core/error.h"
#include "formats/crc32c.h"
#include "formats/messages.h"
#include "formats/records.h"
#include "formats/summaries.h"

namespace flowstone {
namespace {

TEST(Crc32c, GivesTheStandardCheckValue) { EXPECT_EQ(crc32c("123456789"), 0xe3069283U); }

TEST(Crc32c, DoesNotDependOnHowBytesAreSplit) {
  std::string bytes;
  std::uint32_t bytewise = 0;
  for (int i = 0; i < 100; ++i) {
    bytes += static_cast<char>(i * 37);
    bytewise = crc32c(bytes.substr(i), bytewise);
    EXPECT_EQ(crc32c(bytes), bytewise);
  }
}

class Records : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "records-XXXXXX";
    close(mkstemp(name.data()));
    path_ = name;
  }
  void TearDown() override { std::filesystem::remove(path_); }

  std::vector<std::string> read_all() const {
    RecordReader reader(path_);
    std::vector<std::string> records;
    while (auto record = reader.next()) records.push_back(*record);
    return records;
  }

  void expect_data_loss() const {
    try {
      read_all();
      ADD_FAILURE() << "the damage went unnoticed";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), Code::kDataLoss);
      EXPECT_NE(std::string(error.what()).find(path_.native()), std::string::npos);
    }
  }

  std::filesystem::path path_;
};

TEST_F(Records, ComeBackWhileTheWriterIsOpen) {
  const std::vector<std::string> records = {"one", "", std::string(100000, 'x')};
  RecordWriter writer(path_);
  for (const std::string& record : records) writer.write(record);
  EXPECT_EQ(read_all(), records);
}

TEST_F(Records, ReaderFollowsAGrowingFile) {
  RecordWriter writer(path_);
  RecordReader reader(path_);
  EXPECT_FALSE(reader.next());
  writer.write("late");
  EXPECT_EQ(reader.next(), "late");
}

TEST_F(Records, EveryCutIsDataLoss) {
  RecordWriter(path_).write("payload");
  for (auto size = std::filesystem::file_size(path_) - 1; size > 0; --size) {
    std::filesystem::resize_file(path_, size);
    expect_data_loss();
  }
}

TEST_F(Records, EveryChangedByteIsDataLoss) {
  for (int position = 0; position < 16 + 7; ++position) {
    RecordWriter(path_).write("payload");
    std::fstream file(path_, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(position).get();
    file.seekp(position).put(static_cast<char>(byte ^ 4)).flush();
    expect_data_loss();
  }
}

TEST_F(Records, AFailedWriteLeavesNoHalfRecord) {
  RecordWriter writer(path_);
  writer.write("before");

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {100, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_THROW(writer.write(std::string(200, 'x')), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);

  writer.write("after");
  EXPECT_EQ(read_all(), (std::vector<std::string>{"before", "after"}));
}

TEST(HistogramSummary, PutsValuesAroundEveryLimitInTheirBuckets) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  std::vector<double> values = {0.0, -0.0, 1e-300, -1e-300, 1e300, -1e300, -kLargest};
  for (double size = 1e-12; size < 1e21; size *= 1.1) {
    for (const double limit : {size, -size}) {
      values.insert(values.end(), {std::nextafter(limit, 0.0), limit, limit * 1.05,
                                   std::nextafter(limit, 2 * limit)});
    }
  }
  proto::Summary summary;
  ASSERT_TRUE(parse(histogram_summary("h", std::span<const double>(values)), summary));
  const proto::HistogramProto& histogram = summary.value(0).histo();

  const auto& limits = histogram.bucket_limit();
  std::vector<double> expected(limits.size());
  for (const double value : values) {
    ++expected[std::upper_bound(limits.begin(), limits.end(), value) - limits.begin()];
  }
  EXPECT_EQ(std::vector(histogram.bucket().begin(), histogram.bucket().end()), expected);
}

}  // namespace
}  // namespace flowstone
