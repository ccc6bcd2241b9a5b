#include <curl/curl.h>
#include <fcntl.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/file.h"
#include "serve/push/post.h"

#define CONNECT_SECONDS 10L
#define TOTAL_SECONDS 30L
#define MAX_RETRY_AFTER_SECONDS 3600

struct poster {
    CURL *curl;
    const char *tenant;
};

static size_t keep_start(char *data, size_t size, size_t count, void *context)
{
    struct post_result *result = context;
    size_t used = strlen(result->text);
    memcpy(result->text + used, data, MIN(size * count, sizeof(result->text) - 1 - used));
    return size * count;
}

static struct error *trust_only(CURL *curl, const char *path)
{
    AUTO(freep) char *text = NULL;
    TRY(error_wrap(file_read_text(AT_FDCWD, path, &text), "--push-ca-file"));
    if (!strstr(text, "-----BEGIN CERTIFICATE-----"))
        return error_new(ERR_FORMAT, "--push-ca-file: '%s' holds no PEM certificate", path);
    struct curl_blob blob = {text, strlen(text), CURL_BLOB_COPY};
    if (curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob) != CURLE_OK)
        return error_new(ERR_UNSUPPORTED, "this libcurl cannot take --push-ca-file; add the "
                                          "certificate to the system's instead");
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    return NULL;
}

struct error *poster_open(const struct push_config *push, struct poster **ret)
{
    AUTO(poster_closep) struct poster *poster = xzalloc(sizeof(*poster));
    CURL *curl = poster->curl = curl_easy_init();
    if (!curl)
        return error_new(ERR_OS, "cannot start libcurl");
    poster->tenant = push->tenant;
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, TOTAL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "heapsnap");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_start);
    if (push->ca_path)
        TRY(trust_only(curl, push->ca_path));
    *ret = TAKE(poster);
    return NULL;
}

void poster_close(struct poster *poster)
{
    if (poster)
        curl_easy_cleanup(poster->curl);
    free(poster);
}

static void add_header(struct curl_slist **headers, const char *start, const char *value)
{
    AUTO(freep) char *line = xasprintf("%s%s", start, value);
    if (!(*headers = curl_slist_append(*headers, line)))
        alloc_fail();
}

void poster_send(struct poster *poster, const struct service_request *request, const char *token,
                 struct post_result *ret)
{
    struct curl_slist *headers = NULL;
    add_header(&headers, "Content-Type: ", request->content_type);
    add_header(&headers, "Expect:", "");
    if (poster->tenant)
        add_header(&headers, "X-Scope-OrgID: ", poster->tenant);
    if (token && strchr(token, ':')) {
        AUTO(freep) char *pair = base64_encode(token, strlen(token));
        add_header(&headers, "Authorization: Basic ", pair);
    } else if (token) {
        add_header(&headers, "Authorization: Bearer ", token);
    }

    CURL *curl = poster->curl;
    char reason[CURL_ERROR_SIZE] = "";
    *ret = (struct post_result){0};
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.count);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body.items);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, ret);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);

    // A server may refuse a body, and hang up, before all of it has been sent.
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &ret->status);
    curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
    ret->retry_after_ns = (uint64_t)MIN(MAX(seconds, 0), MAX_RETRY_AFTER_SECONDS) * NS_PER_S;
    if (!ret->status)
        snprintf(ret->text, sizeof(ret->text), "%s", *reason ? reason : curl_easy_strerror(code));
}
