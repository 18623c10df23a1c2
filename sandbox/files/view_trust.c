/* The files of the view that hold our CA. */

#include "lib/base/file.h"
#include "lib/net/bundle.h"
#include "sandbox/files/java_store.h"
#include "sandbox/files/nss_store.h"
#include "sandbox/files/view.h"

bool view_add_trust(struct view *view, enum entry_kind kind, const char *target,
                    enum entry_trust trust, struct error *error)
{
    struct view_entry *entry = view_add(view, kind, target);
    entry->trust = trust;
    entry->descriptor = memory_file_empty("view", error);
    return entry->descriptor >= 0;
}

static bool has_java_store(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        if (view->entries[i].trust == TRUST_JAVA_STORE)
            return true;
    }
    return false;
}

bool view_fill_trust(struct view *view, struct slice authority_pem, struct error *error)
{
    struct buffer contents[TRUST_KIND_COUNT] = {0};
    struct buffer *bundle = &contents[TRUST_BUNDLE];
    buffer_append(&contents[TRUST_AUTHORITY], authority_pem);
    bool ok = bundle_make(authority_pem, bundle, error) &&
              nss_store_make(authority_pem, &contents[TRUST_NSS_STORE], error) &&
              (!has_java_store(view) ||
               java_store_make(buffer_slice(bundle), &contents[TRUST_JAVA_STORE], error));
    for (size_t i = 0; ok && i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        if (entry->trust == TRUST_NONE)
            continue;
        ok = write_and_seal(entry->descriptor, &contents[entry->trust], error);
        descriptor_close(&entry->descriptor);
    }
    for (size_t i = 0; i < TRUST_KIND_COUNT; i++)
        buffer_free(&contents[i]);
    return ok;
}
