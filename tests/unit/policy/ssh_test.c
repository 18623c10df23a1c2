#include "config/policy.h"
#include "policy/ssh_rules.h"
#include "ssh/known_hosts.h"
#include "tests/unit/support/unit.h"

static struct destination server_at(const char *authority)
{
    struct destination server;
    assert_int_equal(destination_parse(SCHEME_TCP, slice_of(authority), &server), REFUSAL_NONE);
    return server;
}

static void only_gits_own_spelling_is_a_git_command(void **state)
{
    (void)state;
    static const char *const others[] = {
        "git-upload-pack a",        "git-upload-pack ''",       "git-upload-pack '/'",
        "git-upload-pack 'a'; id",  "git-upload-pack 'a';'b'",  "git-upload-pack 'a' 'b'",
        "git-upload-pack '--help'", "git-upload-pack 'a/../b'", "git-upload-pack '//a'",
        "git-upload-pack 'a//'",    "git-upload-pack 'a/./b'",  "git-upload-pack 'a%2fb'",
        "git-upload-pack  'a'",     "/tmp/git-upload-pack 'a'", "git-upload-pack '",
    };
    struct ssh_git_command command;
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_false(ssh_git_command_parse(slice_of(others[i]), &command));
    assert_true(ssh_git_command_parse(SLICE("git-receive-pack '/~me/app.git/'"), &command));
    assert_true(command.is_push && slice_is(command.repository, "~me/app.git"));
}

static void a_wildcard_covers_nothing_that_a_shell_acts_on(void **state)
{
    (void)state;
    static const char text[] = "ssh:\n"
                               "  me@host.test:\n"
                               "    allow: ['ls **', 'cat /log/*', 'tail * | wc', 'echo $HOME']\n"
                               "    deny: ['ls -R **']\n"
                               "  root@host.test:22: {allow: '*'}\n";
    static const struct {
        const char *user;
        const char *command;
        bool is_allowed;
    } cases[] = {
        {"me", "ls", true},
        {"me", "ls -l /a /b", true},
        {"me", "cat /log/a/b.txt", true},
        {"me", "tail x | wc", true},
        {"me", "echo $HOME", true},
        {"root", "a; b", true},
        {"you", "ls", false},
        {"me", "lsof", false},
        {"me", "ls ; id", false},
        {"me", "ls $(id)", false},
        {"me", "ls `id`", false},
        {"me", "ls a\nid", false},
        {"me", "ls >a", false},
        {"me", "ls *", false},
        {"me", "ls -R /", false},
        {"me", "ls  -R /", false},
        {"me", "ls '-R' /", false},
        {"me", "cat /log/a /etc/passwd", false},
        {"me", "cat /log/../etc/passwd", false},
        {"me", "tail x|sh | wc", false},
    };
    struct error error;
    struct policy *policy = policy_parse(&(struct policy_source){.text = slice_of(text)}, &error);
    struct destination server = server_at("host.test:22");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct decision decision = operation_decide_at(
            ssh_services_match(policy, slice_of(cases[i].user), &server, &policy->arena),
            (struct operation){OPERATION_COMMAND, .name = slice_of(cases[i].command)});
        if (!decision.refusal != cases[i].is_allowed)
            fail_msg("%s", cases[i].command);
    }
    server.port = 2222;
    assert_null(ssh_services_match(policy, SLICE("root"), &server, &policy->arena));
    policy_free(policy);
}

static void known_hosts_is_read_as_openssh_reads_it(void **state)
{
    (void)state;
    static const struct {
        const char *server;
        const char *text;
        enum host_key_status status;
    } cases[] = {
        {"a.test:22", "b.test,A.test t K comment\r\n", HOST_KEY_KNOWN},
        {"a.test:22", "  *.t?st\tt\tK", HOST_KEY_KNOWN},
        {"a.test:23", "[a.test]:23 t K", HOST_KEY_KNOWN},
        {"[::1]:22", "::1 t K", HOST_KEY_KNOWN},
        {"a.test:22", "a.test t OLD\na.test t K", HOST_KEY_KNOWN},
        {"a.test:22", "a.test t OLD", HOST_KEY_CHANGED},
        {"a.test:22", "a.test t K\n@revoked * t K", HOST_KEY_REVOKED},
        {"a.test:23", "a.test t K", HOST_KEY_UNKNOWN},
        {"a.test:22", "a.test other K", HOST_KEY_UNKNOWN},
        {"a.test:22", "a.test.evil,a.tes,xa.test t K", HOST_KEY_UNKNOWN},
        {"a.test:22", "*,!a.* t K", HOST_KEY_UNKNOWN},
        {"a.test:22", "#,a.test t K", HOST_KEY_UNKNOWN},
        {"a.test:22", "@cert-authority a.test t K", HOST_KEY_UNKNOWN},
        {"a.test:22", "|1|c2FsdA==|c2FsdA== t K", HOST_KEY_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination server = server_at(cases[i].server);
        if (known_hosts_check(slice_of(cases[i].text), &server, SLICE("t"), SLICE("K")) !=
            cases[i].status)
            fail_msg("%s", cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_gits_own_spelling_is_a_git_command),
        cmocka_unit_test(a_wildcard_covers_nothing_that_a_shell_acts_on),
        cmocka_unit_test(known_hosts_is_read_as_openssh_reads_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
