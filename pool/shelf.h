#pragma once

#include <vector>

namespace pgfan::pool {

class Connection;
class Depot;
struct Want;

// The idle connections of one identity. Used with the pool locked.
class Shelf {
 public:
  void add(Connection& connection) { idle_.push_back(&connection); }
  void remove(Connection& connection);
  // The one that saves most work, or null. With `exact_name`, it logged in under the wanted name.
  [[nodiscard]] Connection* pick(const Want& want, bool exact_name, const Depot* depot) const;

  // The longest idle first.
  [[nodiscard]] const std::vector<Connection*>& all() const { return idle_; }

 private:
  std::vector<Connection*> idle_;
};

}  // namespace pgfan::pool
