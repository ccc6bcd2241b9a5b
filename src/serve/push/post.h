// One HTTP POST at a time, through libcurl, to the address given and no other: no proxy is used and
// no redirect followed. Certificates are always verified.
#pragma once

#include "serve/push/service.h"

struct poster;

struct post_result {
    long status; // 0 if there was no reply
    uint64_t retry_after_ns;
    char text[1024]; // the start of the reply, or why there was none
};

/** Reads push->ca_path, so it comes before privileges are given up. Fails with ERR_UNSUPPORTED in
 *  a build without libcurl. */
MUST_CHECK struct error *poster_open(const struct push_config *push, struct poster **ret);
void poster_close(struct poster *poster);
DEFINE_CLEANUP(struct poster *, poster_close)

/** @token, which may be NULL, is a bearer token or USER:PASSWORD. */
void poster_send(struct poster *poster, const struct service_request *request, const char *token,
                 struct post_result *ret);
