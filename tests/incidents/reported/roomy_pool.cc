// Pooled strings keep their largest size: https://github.com/zaphoyd/websocketpp/issues/160
#include <deque>
#include <memory>
#include <string>

#include "daemon.h"

struct Message {
    int opcode = 0;
    std::string payload;
};

struct Endpoint {
    std::deque<std::unique_ptr<Message>> spare;
};

static Endpoint *endpoint;

static __attribute__((noinline)) void read_frame(Message &message, size_t size)
{
    message.opcode = 2;
    message.payload.append(size, 'f');
    consume(message.payload.data());
}

static void relay(unsigned serial)
{
    auto message = std::move(endpoint->spare.front());

    endpoint->spare.pop_front();
    read_frame(*message, serial % 101 ? between(40, 200) : between(100000, 250000));
    message->payload.clear();
    endpoint->spare.push_back(std::move(message));
}

int main()
{
    endpoint = new Endpoint;
    for (int i = 0; i < 4096; i++)
        endpoint->spare.push_back(std::make_unique<Message>());
    run_daemon(relay, 55000, 20);
}
