#include "supervisor/rotation.h"

static void send_files(const struct authority_files *files, struct child *ca)
{
    child_send(ca, CONTROL_AUTHORITY_KEY, 0, NULL, files->key);
    child_send(ca, CONTROL_AUTHORITY_CERTIFICATE, files->is_supplied, NULL, files->certificate);
}

void rotation_configure(const struct rotation *rotation, struct child *ca)
{
    send_files(rotation->in_force, ca);
}

void rotation_propose(struct rotation *rotation, struct authority_files *files)
{
    REQUIRE(!rotation->is_proposed);
    rotation->proposed = *files;
    rotation->is_proposed = true;
    if (authority_files_have_same_certificates(rotation->in_force, files))
        rotation_abandon(rotation);
}

void rotation_stage(const struct rotation *rotation, struct child *ca)
{
    if (rotation->is_proposed)
        send_files(&rotation->proposed, ca);
}

void rotation_settle(struct rotation *rotation, bool adopt, struct child *ca)
{
    if (!rotation->is_proposed)
        return;
    if (adopt) {
        struct authority_files old = *rotation->in_force;
        *rotation->in_force = rotation->proposed;
        rotation->proposed = old;
        rotation->is_adopted = true;
        rotation->epoch++;
    }
    rotation_abandon(rotation);
    if (ca->pid)
        child_send(ca, CONTROL_AUTHORITY_SWITCH, adopt ? rotation->epoch : 0, NULL, -1);
}

void rotation_finish(struct rotation *rotation, struct child *proxy)
{
    if (rotation->is_adopted && proxy->pid)
        child_send(proxy, CONTROL_AUTHORITY_SWITCH, rotation->epoch, NULL, -1);
    rotation->is_adopted = false;
}

void rotation_abandon(struct rotation *rotation)
{
    if (rotation->is_proposed)
        authority_files_close(&rotation->proposed);
    rotation->is_proposed = false;
}
