// Bundles, and the stacks of the findings in them.
#include <string.h>

#include "explain/bundle.h"
#include "fuzz.h"

const bool fuzz_keeps_offsets = false;

struct error *fuzz_parse(const uint8_t *data, size_t bytes)
{
    AUTO(freep) char *text = xstrndup((const char *)data, bytes);
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(findings_free) struct findings findings = {.evidence = &evidence};
    AUTO(vec_freep) byte_list packed = {0};
    TRY(bundle_decode(text, &evidence, &findings));
    REQUIRE(findings.processes.count && !strchr(findings.headline, '\033'));
    REQUIRE_OK(bundle_encode(&findings, "", &packed));
    return NULL;
}

void fuzz_make_seeds(void)
{
    static const char text[] =
        "{\"heapsnap_bundle\": 1, \"headline\": \"It grows\\u001b.\", \"total_bytes\": 9, "
        "\"growth\": [1, 2],"
        "\"processes\": [{\"pid\": 7, \"name\": \"a\"}], \"warnings\": [\"w\"], \"peak\": "
        "{\"bytes\": 3},"
        "\"findings\": [{\"kind\": \"lost\", \"what\": \"b\", \"bytes\": 5, \"own_frame\": 1, "
        "\"stack\": ["
        "{\"function\": \"f\", \"line\": 2, \"inlined\": true}, {\"function\": \"main\"}]}]}";
    fuzz_seed("bundle", text, strlen(text));
}
