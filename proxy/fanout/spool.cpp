#include "proxy/fanout/spool.h"

#include <unistd.h>

#include <algorithm>

namespace pgfan::fanout {

bool Spool::append(std::string_view bytes) {
  if (written_ == read_ && memory_.size() + bytes.size() <= memory_limit_) {
    memory_.append(bytes);
    return true;
  }
  if (written_ == read_) written_ = read_ = 0;
  if (!file_) file_.reset(std::tmpfile());
  if (!file_ || written_ + bytes.size() > kMostOnDisk) return false;
  const ssize_t count =
      pwrite(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(written_));
  if (count != static_cast<ssize_t>(bytes.size())) return false;
  written_ += bytes.size();
  return true;
}

std::string Spool::take(size_t most) {
  std::string bytes(memory_.view().substr(0, most));
  memory_.consume(bytes.size());
  if (!bytes.empty() || written_ == read_) return bytes;
  bytes.resize(std::min(most, written_ - read_));
  const ssize_t count =
      pread(fileno(file_.get()), bytes.data(), bytes.size(), static_cast<off_t>(read_));
  bytes.resize(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  read_ += bytes.size();
  return bytes;
}

}  // namespace pgfan::fanout
