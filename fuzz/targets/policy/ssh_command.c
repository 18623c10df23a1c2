/* Neither a git command nor what a wildcard allows has anything in it that a shell acts on. */
#include "config/policy.h"
#include "fuzz/fuzz.h"
#include "policy/ssh_rules.h"

static bool is_allowed(struct slice command)
{
    static const char text[] = "ssh: {me@host.test: {allow: ['ls **', 'cat /log/* | wc']}}";
    struct error error;
    struct destination server;
    struct policy *policy = policy_parse(&(struct policy_source){.text = slice_of(text)}, &error);
    PROPERTY(policy && !destination_parse(SCHEME_TCP, SLICE("host.test:22"), &server));
    struct decision decision =
        operation_decide_at(ssh_services_match(policy, SLICE("me"), &server, &policy->arena),
                            (struct operation){OPERATION_COMMAND, .name = command});
    policy_free(policy);
    return !decision.refusal;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = fuzz_input(data, size);
    struct ssh_git_command command;
    if (ssh_git_command_parse(text, &command)) {
        SCOPED(buffer_free) struct buffer written = {0};
        ssh_git_command_write(&command, &written);
        PROPERTY(slice_equal(buffer_slice(&written), text));
        PROPERTY(slice_is_alphanumeric(command.path, "/._-~+@") && command.path.data[0] != '-');
        PROPERTY(!slice_contains(command.path, "../") && !slice_contains(command.path, "//"));
    }
    if (is_allowed(text)) {
        if (slice_starts_with(text, SLICE("cat /log/")))
            text = slice_without_suffix(text, SLICE(" | wc"));
        PROPERTY(slice_is_alphanumeric(text, " /_-.,:=@%+") && !slice_contains(text, ".."));
    }
    return 0;
}
