// Fills a hash table and a tree in random order, so that following their pointers misses the cache.
//
// Usage: server BLOCKS
//
// It prints "ready", and waits for the end of its input.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

struct Session {
    long id = 0;
    std::string user = std::string(40, 'u');
};

struct Route {
    std::vector<long> hops = std::vector<long>(3);
};

struct Server {
    std::unordered_map<unsigned long, Session> sessions;
    std::map<unsigned long, std::unique_ptr<Route>> routes;
};

Server *server;

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    std::mt19937_64 keys;
    long routes = strtol(argv[1], nullptr, 10) / 7;
    server = new Server;
    for (long i = 0; i < 2 * routes; i++)
        server->sessions[keys()].id = i;
    for (long i = 0; i < routes; i++)
        server->routes[keys()] = std::make_unique<Route>();
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
}
