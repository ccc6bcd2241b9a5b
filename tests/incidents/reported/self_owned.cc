// A session's own callback owns the session: https://github.com/Corvusoft/restbed/issues/85
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon.h"

struct Session {
    std::vector<char> input;
    std::map<std::string, std::string> headers;
    std::function<void(int)> on_error;
    int status = 0;
};

static __attribute__((noinline)) std::shared_ptr<Session> open_session(unsigned serial)
{
    auto session = std::make_shared<Session>();

    session->input.assign(between(1024, 4096), 'r');
    session->headers["x-request-identifier"] = "request-number-" + std::to_string(serial);
    session->on_error = [session](int status) { session->status = status; };
    return session;
}

static void serve(unsigned serial)
{
    auto session = open_session(serial);

    if (serial % 50 == 0)
        session->on_error(500);
    consume(session.get());
}

int main()
{
    run_daemon(serve, 36000, 500);
}
