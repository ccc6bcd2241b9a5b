// For a build without libcurl.
#include "serve/push/post.h"

struct error *poster_open(const struct push_config *push __attribute__((unused)),
                          struct poster **ret __attribute__((unused)))
{
    return error_new(ERR_UNSUPPORTED,
                     "this heapsnap was built without libcurl, so it cannot --push; have the "
                     "service scrape it, or install the library and build it again");
}

void poster_close(struct poster *poster __attribute__((unused)))
{
}

void poster_send(struct poster *poster __attribute__((unused)),
                 const struct service_request *request __attribute__((unused)),
                 const char *token __attribute__((unused)),
                 struct post_result *ret __attribute__((unused)))
{
    abort(); // there is no poster to call it with
}
