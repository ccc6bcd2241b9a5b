// A C++ program with the long names that templates and lambdas have.
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "target.h"

namespace routing
{

struct Route {
    std::vector<std::string> hops;
};

class Table
{
  public:
    NOINLINE void learn(const std::string &prefix, const std::vector<std::string> &hops)
    {
        routes_[prefix] = std::make_unique<Route>(Route{hops});
    }

  private:
    std::map<std::string, std::unique_ptr<Route>> routes_;
};

struct Peer {
    NOINLINE void operator()(Table &table, long count)
    {
        std::vector<std::string> hops(4, std::string(200, 'h'));
        for (long i = 0; i < count; i++)
            table.learn("a prefix that is secret, number " + std::to_string(updates++), hops);
    }
    long updates = 0;
};

} // namespace routing

routing::Table table;

int main()
{
    std::function<void(routing::Table &, long)> peer = routing::Peer();
    for (long number;;) {
        const char *command = next_command(&number);
        // "grow" goes on for as many milliseconds, with ten routes in each.
        for (long left = IS(command, "grow") ? number : 0; left > 0; left--) {
            peer(table, 10);
            usleep(1000);
        }
        if (IS(command, "learn"))
            peer(table, number);
        reply("ok");
    }
}
