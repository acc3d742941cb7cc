// Splits CSV records into columns, for DecodeCSV and for datasets.

#include "ops/text/csv.h"

#include <algorithm>

#include "formats/byte_stream.h"
#include "ops/text/common.h"

namespace flowstone {
namespace {

struct Field {
  std::string_view content;  // without the quotes around it
  bool is_quoted;
};

class RecordSplitter {
 public:
  RecordSplitter(char delimiter, bool use_quotes)
      : delimiter_(delimiter), use_quotes_(use_quotes) {}

  // What is wrong with the record, if anything.
  std::string_view split(std::string_view rest) {
    fields_.clear();
    while (true) {
      std::size_t end = rest.find(delimiter_);
      const std::string_view plain = rest.substr(0, end);
      const std::size_t open = use_quotes_ ? plain.find('"') : std::string_view::npos;
      if (open == std::string_view::npos) {
        if (std::any_of(plain.begin(), plain.end(), [](char c) { return c == '\r' || c == '\n'; }))
          return "holds a line break outside quotes; lines must end in LF or CRLF";
        fields_.push_back({plain, false});
      } else {
        if (!stripped(plain.substr(0, open)).empty()) return "has a quote inside an unquoted field";
        const std::size_t close = closing_quote(rest, open);
        if (close == std::string_view::npos)
          return "has a quote that is never closed; was a field with a line break cut in two?";
        end = rest.find(delimiter_, close);
        if (!stripped(rest.substr(0, end).substr(close + 1)).empty())
          return "has text after a closing quote";
        fields_.push_back({rest.substr(open + 1, close - open - 1), true});
      }
      if (end == std::string_view::npos) return {};
      rest.remove_prefix(end + 1);
    }
  }

  const std::vector<Field>& fields() const { return fields_; }

 private:
  static std::size_t closing_quote(std::string_view record, std::size_t open) {
    std::size_t quote = record.find('"', open + 1);
    while (quote != std::string_view::npos && record.substr(quote + 1).starts_with('"'))
      quote = record.find('"', quote + 2);
    return quote;
  }

  char delimiter_;
  bool use_quotes_;
  std::vector<Field> fields_;
};

std::string unquoted(const Field& field) {
  if (!field.is_quoted) return std::string(field.content);
  std::string result;
  for (std::size_t i = 0; i < field.content.size(); i += field.content[i] == '"' ? 2 : 1)
    result += field.content[i];
  return result;
}

std::string_view without_line_end(std::string_view record) {
  if (record.ends_with('\n')) record.remove_suffix(1);
  while (record.ends_with('\r')) record.remove_suffix(1);
  return record;
}

// The likely reason why a record does not split into `count` fields.
std::string layout_hint(std::string_view record, char delimiter, std::size_t count) {
  if (stripped(record).empty()) return "; it is a blank line, so remove it or filter it out";
  if (record.find('\0') != std::string_view::npos) return "; is the file UTF-16? Save it as UTF-8";
  if (record.starts_with('#')) return "; if it is a comment, skip it";
  for (const char other : std::string_view(",;\t| ")) {
    RecordSplitter splitter(other, true);
    if (other != delimiter && count > 1 && splitter.split(record).empty() &&
        splitter.fields().size() == count)
      return text("; its separator seems to be {0}, so pass field_delim={0}", excerpt({&other, 1}));
  }
  if (record.ends_with(delimiter)) return "; it ends in a separator, which adds an empty field";
  return {};
}

// The likely reason why a field is not a number of its column's type.
std::string_view number_hint(std::string_view field, bool record_has_numbers) {
  if (Tensor number(DType::kFloat64, {}); parse_number(field, number, 0))
    return "; the type of a column is that of its entry in record_defaults";
  if (!record_has_numbers) return "; if this is a header row, skip it";
  if (field.find_first_of("0123456789") == std::string_view::npos)
    return "; if that stands for a missing value, pass it as na_value";
  return "; numbers must be plain, with a decimal point and without units or grouping";
}

void check_columns(const std::string& delimiter, const Dims& selected, int64_t count) {
  require(delimiter.size() == 1, "field_delim must be one character");
  require(selected.empty() || std::ssize(selected) == count,
          "select_cols has {} columns, but record_defaults has {}", selected.size(), count);
  for (int i = 0; i < std::ssize(selected); ++i) {
    require(selected[i] > (i == 0 ? -1 : selected[i - 1]),
            "select_cols must increase from 0 or more, but is {}", selected);
  }
}

void check_default(const Shape& shape, int column) {
  require(shape.rank() <= 1 && shape.size() <= 1,
          "the default of column {} must be one value or none", column);
}

void csv_shape(ShapeContext& c) {
  check_columns(c.attr("field_delim").as_string(), c.attr("select_cols").as_ints(),
                c.num_outputs());
  for (int i = 0; i < c.num_outputs(); ++i) {
    check_default(c.input(i + 1), i);
    c.set_output(i, c.input(0));
  }
}

// As in TensorFlow, a dataset of one column takes a blank line for a missing value.
enum class BlankLine { kNoField, kOneField };

struct Column {
  const Tensor* fallback;
  Tensor* values;
};
using Columns = SmallVector<Column, 16>;

// It copies nothing, because DecodeCSV often makes one for a single record.
class CsvDecoder {
 public:
  CsvDecoder(char delimiter, bool use_quotes, std::string_view missing, const Dims& selected,
             BlankLine blank)
      : delimiter_(delimiter),
        missing_(missing),
        selected_(selected),
        blank_(blank),
        splitter_(delimiter, use_quotes) {}

  void decode(std::string_view line, const Columns& columns, int64_t row) {
    record_ = without_line_end(without_byte_order_mark(line));
    const std::string_view problem = splitter_.split(record_);
    const bool has_no_field = record_.empty() && blank_ == BlankLine::kNoField;
    const std::size_t found = has_no_field ? 0 : splitter_.fields().size();
    const std::size_t needed =
        selected_.empty() ? columns.size() : std::size_t{1} + selected_.back();
    if (!problem.empty() || found < needed || (found > needed && selected_.empty())) {
      std::string hint = layout_hint(record_, delimiter_, needed);
      if (hint.empty() && problem.empty() && found == 1) hint = "; if it is a title, skip it";
      fail(Code::kInvalidArgument, "the record {} {}{}", excerpt(record_),
           problem.empty() ? text("has {} fields, not {}", found, needed) : std::string(problem),
           hint);
    }
    for (int i = 0; i < std::ssize(columns); ++i)
      store(i, *columns[i].fallback, *columns[i].values, row);
  }

 private:
  void store(int i, const Tensor& fallback, Tensor& column, int64_t row) {
    const int64_t position = selected_.empty() ? i : selected_[i];
    const Field& field = splitter_.fields()[position];
    const bool is_text = column.dtype() == DType::kString;
    const std::string_view content = is_text ? field.content : stripped(field.content);
    if (content.empty() || content == missing_ || field.content == missing_) {
      if (fallback.size() == 0) {
        fail(Code::kInvalidArgument, "field {} of the record {} is missing and has no default",
             position, excerpt(record_));
      }
      copy_elements(column.dtype(), fallback.data(), column.data() + row * size_of(column.dtype()),
                    1);
    } else if (is_text) {
      column.data<std::string>()[row] = unquoted(field);
    } else if (!parse_number(content, column, row)) {
      fail(Code::kInvalidArgument, "field {} of the record {} is {}, which is not a valid {}{}",
           position, excerpt(record_), excerpt(content), column.dtype(),
           number_hint(content, record_has_numbers()));
    }
  }

  bool record_has_numbers() const {
    Tensor number(DType::kFloat64, {});
    return std::any_of(splitter_.fields().begin(), splitter_.fields().end(),
                       [&](const Field& field) { return parse_number(field.content, number, 0); });
  }

  char delimiter_;
  std::string_view missing_;
  const Dims& selected_;
  BlankLine blank_;
  RecordSplitter splitter_;
  std::string_view record_;
};

class CsvRows final : public data::Iterator {
 public:
  CsvRows(const data::Scope& scope, const data::Source& records, CsvFormat format)
      : records_(records(scope)),
        format_(std::move(format)),
        decoder_(format_.delimiter[0], format_.use_quotes, format_.missing, format_.selected,
                 BlankLine::kOneField) {}

  bool next(data::Element& element, data::Pull& pull) override {
    if (!records_->next(record_, pull)) return false;
    element.resize(format_.defaults.size());
    Columns columns;
    for (std::size_t i = 0; i < element.size(); ++i) {
      element[i] = Tensor(format_.defaults[i].dtype(), {});
      columns.push_back({&format_.defaults[i], &element[i]});
    }
    decoder_.decode(only_string(record_[0]), columns, 0);
    return true;
  }

 private:
  data::IteratorPtr records_;
  data::Element record_;
  CsvFormat format_;
  CsvDecoder decoder_;
};

void decode_csv(KernelContext& k) {
  CsvDecoder decoder(k.attr("field_delim").as_string()[0], k.attr("use_quote_delim").as_bool(),
                     k.attr("na_value").as_string(), k.attr("select_cols").as_ints(),
                     BlankLine::kNoField);
  Columns columns;
  for (int i = 0; i < k.num_outputs(); ++i) columns.push_back({&k.input(i + 1), &k.allocate(i)});
  int64_t row = 0;
  for (const std::string& line : k.input(0).elements<std::string>()) {
    decoder.decode(line, columns, row++);
  }
}

const OpDef kOps[] = {
    {.signature = "DecodeCSV(records: string, record_defaults: OUT_TYPE) -> (output: OUT_TYPE); "
                  "OUT_TYPE: list({float32, float64, int32, int64, string}); "
                  "field_delim: string = ','; use_quote_delim: bool = true; "
                  "na_value: string = ''; select_cols: list(int) = []",
     .shape = csv_shape,
     .gradient = no_gradient,
     .kernel = decode_csv},
};
const OpRegistration kRegistration(kOps);

}  // namespace

data::Source csv_rows(data::Source records, CsvFormat format) {
  check_columns(format.delimiter, format.selected, std::ssize(format.defaults));
  for (int i = 0; i < std::ssize(format.defaults); ++i)
    check_default(format.defaults[i].shape(), i);
  return data::source_of<CsvRows>(std::move(records), std::move(format));
}

}  // namespace flowstone
