/*
 * Judges one request with libkeyhole.
 *
 *     cc decide.c $(pkg-config --cflags --libs keyhole) -o decide
 *     ./decide 'allow: [GET example.com]' GET https://example.com/docs
 */
#include <keyhole.h>
#include <stdio.h>
#include <string.h>

/* A proxy would resolve the host here, and connect to an address that is permitted. */
static bool act_on(const struct keyhole_decision *decision, const char *address)
{
    if (!keyhole_decision_allows(decision)) {
        printf("deny %s\n", keyhole_decision_reason(decision));
        return false;
    }
    if (address && !keyhole_decision_permits_address(decision, address, false)) {
        printf("deny address-blocked\n");
        return false;
    }
    printf("allow %s %s %d %s\n", keyhole_decision_scheme(decision),
           keyhole_decision_host(decision), keyhole_decision_port(decision),
           keyhole_decision_target(decision));
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5) {
        (void)fprintf(stderr, "usage: decide POLICY_TEXT METHOD URL [ADDRESS]\n");
        return 2;
    }
    char error[1024];
    struct keyhole_policy *policy =
        keyhole_policy_parse("policy", argv[1], strlen(argv[1]), error, sizeof error);
    if (!policy) {
        (void)fprintf(stderr, "%s\n", error);
        return 2;
    }
    struct keyhole_decision *decision =
        keyhole_decide(policy, argv[2], argv[3], strlen(argv[3]), 0);
    bool allowed = act_on(decision, argv[4]);
    keyhole_decision_free(decision);
    keyhole_policy_free(policy);
    return allowed ? 0 : 1;
}
