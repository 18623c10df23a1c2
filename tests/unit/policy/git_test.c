#include "lib/base/memory.h"
#include "policy/git_report.h"
#include "policy/git_request.h"
#include "tests/unit/support/unit.h"

#define ZERO "0000000000000000000000000000000000000000"
#define ID "0123456789abcdef0123456789ABCDEF01234567"
#define LONG_ID ID "0123456789abcdef01234567"
#define MAIN ID " " ID " refs/heads/main"
#define CERTIFICATE "push-cert#|certificate version 0.1\n|"
#define SIGNATURE "-----BEGIN PGP SIGNATURE-----\n|\n|iQEz\n|-----END PGP SIGNATURE-----\n|"

/* Each piece that ends in | is a pkt-line, or a flush if it is empty. # stands for NUL. */
static void frame(const char *text, struct buffer *output)
{
    struct slice rest = slice_of(text);
    for (bool is_line = true; is_line;) {
        struct slice piece;
        is_line = slice_cut(rest, '|', &piece, &rest);
        if (is_line)
            buffer_printf(output, "%04zx", piece.length ? piece.length + 4 : 0);
        for (size_t i = 0; i < piece.length; i++)
            buffer_put_u8(output, piece.data[i] == '#' ? 0 : (uint8_t)piece.data[i]);
    }
}

static void commands_are_read_only_as_git_writes_them(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"|", ""},
        {"shallow " ID "\n||", ""},
        {MAIN "# report-status||PACK", "update refs/heads/main,"},
        {"shallow " ID "|" ZERO " " ID " refs/a#\n|" ID " " ZERO " refs/b\n||PACK",
         "create refs/a,delete refs/b,"},
        {ZERO " " ZERO " refs/a||", "delete refs/a,"},
        {LONG_ID " " LONG_ID " refs/a# object-format=sha256||PACK", "update refs/a,"},
        {MAIN "||a=b c\n|d||PACK", "update refs/heads/main,option a=b c,option d,"},
        {MAIN "# push-options|||PACK", "update refs/heads/main,"},
        {CERTIFICATE "\n|" MAIN "\n|" SIGNATURE "push-cert-end\n||PACK", "update refs/heads/main,"},
        {""},
        {MAIN "|"},
        {"|PACK"},
        {"|" MAIN "||"},
        {MAIN "|0001" MAIN "||"},
        {MAIN "|0004" MAIN "||"},
        {MAIN "|+00a"},
        {MAIN "||a||" MAIN "||"},
        {MAIN "\n" MAIN "||"},
        {MAIN "#a\n" MAIN "||"},
        {MAIN "|" MAIN "#a||"},
        {MAIN " ||"},
        {MAIN "\r\n||"},
        {MAIN "/../a||"},
        {MAIN "//a||"},
        {MAIN "/||"},
        {MAIN ".||"},
        {MAIN "\\a||"},
        {MAIN "@{1}||"},
        {MAIN "\xc2\x85z||"},
        {MAIN "\u2003z||"},
        {MAIN "\u3000||"},
        {MAIN "\u00e0\u2013\u3042||", "update refs/heads/main\u00e0\u2013\u3042,"},
        {ID " " ID " HEAD||"},
        {ID " " LONG_ID " refs/a||"},
        {"0 " ID " refs/a||"},
        {"shallow " MAIN "||"},
        {MAIN "|" CERTIFICATE "\n|" MAIN "\n|" SIGNATURE "push-cert-end\n||"},
        {CERTIFICATE MAIN "\n|\n|" MAIN "\n|" SIGNATURE "push-cert-end\n||"},
        {CERTIFICATE "\n|" MAIN "|" SIGNATURE "push-cert-end\n||"},
        {CERTIFICATE "\n|" MAIN "\n|" SIGNATURE MAIN "\n|" SIGNATURE "push-cert-end\n||"},
        {CERTIFICATE "\n|" MAIN "\n|" SIGNATURE "push-cert-end\n|" MAIN "||"},
        {CERTIFICATE "\n|" MAIN "\n|" SIGNATURE "|"},
        {CERTIFICATE "\n|" SIGNATURE "push-cert-end\n||"},
    };
    static const char *const words[] = {"create", "update", "delete", "option"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buffer_free) struct buffer body = {0};
        SCOPED(buffer_free) struct buffer found = {0};
        frame(cases[i][0], &body);
        struct git_commands reader = {0};
        struct git_command command;
        enum git_step step;
        while ((step = git_commands_next(&reader, buffer_slice(&body), true, &command)) == GIT_LINE)
            buffer_printf(&found, "%s %.*s,", words[command.kind], SLICE_PRINT(command.name));
        if (step != (cases[i][1] ? GIT_END : GIT_BAD))
            fail_msg("%s", cases[i][0]);
        if (cases[i][1])
            assert_string_equal(buffer_string(&found), cases[i][1]);
    }
}

static void only_the_reports_own_ok_accepts_a_ref(void **state UNUSED)
{
    static const struct {
        const char *reply;
        bool accepts;
    } cases[] = {
        {"unpack ok\n|ng refs/b no\n|ok refs/a\n||", true},
        {"\2hello|\1|\001000eunpack ok\n000|\1eok refs/a\n0000||", true},
        {"unpack ok\n|ok refs/ab\n||", false},
        {"unpack ok\n|ng refs/a ok refs/a\n||", false},
        {"unpack ok\n|ok refs/a\n|ng refs/a exists\n||", false},
        {"unpack failed\n|ok refs/a\n||", false},
        {"unpack ok\n|ok refs/a\n|", false},
        {"\001000eunpack ok\n|\002000eok refs/a\n|\0010000||", false},
        {"\x1f\x8b", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buffer_free) struct buffer reply = {0};
        SCOPED(git_report_free) struct git_report report = {0};
        frame(cases[i].reply, &reply);
        if ((git_report_read(&report, buffer_slice(&reply)) == GIT_END &&
             git_report_accepts(&report, SLICE("refs/a"))) != cases[i].accepts)
            fail_msg("%s", cases[i].reply);
    }
}

static void a_report_has_a_bounded_number_of_lines(void **state UNUSED)
{
    SCOPED(git_report_free) struct git_report report = {0};
    for (size_t i = 0; i < 16384; i++)
        assert_int_equal(git_report_read(&report, SLICE("0005a")), GIT_SHORT);
    assert_int_equal(git_report_read(&report, SLICE("0005a")), GIT_BAD);
}

static void every_spelling_of_a_change_is_found(void **state UNUSED)
{
    static const struct {
        const char *method;
        const char *target;
        enum git_request kind;
    } cases[] = {
        {"POST", "/a%20b.git/git-receive-pack", GIT_PUSH},
        {"post", "/a/git-receive-pack", GIT_ODD_PUSH},
        {"GET", "/a/git-receive-pack", GIT_ODD_PUSH},
        {"POST", "/a/GIT-Receive-Pack", GIT_ODD_PUSH},
        {"POST", "/a/git%252dreceive-pack", GIT_ODD_PUSH},
        {"POST", "/a/git-receive-pack.json", GIT_ODD_PUSH},
        {"POST", "/a/git-receive-pack/", GIT_ODD_PUSH},
        {"POST", "/a/git-receive-pack?", GIT_ODD_PUSH},
        {"POST", "/a/info/refs?service=git-receive-pack", GIT_ODD_PUSH},
        {"POST", "/a/info/lfs/b/git-receive-pack", GIT_ODD_PUSH},
        {"POST", "/a.git/git-upload-pack", GIT_OTHER},
        {"POST", "/infosec/lfs.git/git-upload-pack", GIT_OTHER},
        {"PUT", "/api/projects/1/merge_requests/2?ref=refs/heads/a", GIT_OTHER},
        {"PUT", "/a/refs/heads/main", GIT_FILE_WRITE},
        {"PUT", "/a.git/config", GIT_FILE_WRITE},
        {"DELETE", "/a/packed-refs", GIT_FILE_WRITE},
        {"MOVE", "/a", GIT_FILE_WRITE},
        {"POST", "/a.git/info/lfs/objects/batch", GIT_LFS_BATCH},
        {"POST", "/lfs/a.git/info/lfs/objects/batch", GIT_LFS_BATCH},
        {"POST", "/a.git/info/lfs/objects/batch?operation=upload", GIT_LFS_UPLOAD},
        {"POST", "/a.git/info/lfs/objects/1/info/lfs/objects/batch", GIT_LFS_UPLOAD},
        {"PUT", "/a.git/INFO;a//lfs/objects/1", GIT_LFS_UPLOAD},
        {"PUT", "/a.git/gitlab-lfs/objects/1/2", GIT_LFS_UPLOAD},
        {"POST", "/a.git/info/lfs/locks/verify", GIT_OTHER},
        {"POST", "/a.git/info/lfs/locks", GIT_LFS_LOCK},
        {"POST", "/a.git/info/lfs/locks/1/unlock", GIT_LFS_UNLOCK},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request request = {.method = slice_of(cases[i].method),
                                  .target = slice_of(cases[i].target),
                                  .has_body = true};
        if (git_request_classify(&request) != cases[i].kind)
            fail_msg("%s %s", cases[i].method, cases[i].target);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_are_read_only_as_git_writes_them),
        cmocka_unit_test(only_the_reports_own_ok_accepts_a_ref),
        cmocka_unit_test(a_report_has_a_bounded_number_of_lines),
        cmocka_unit_test(every_spelling_of_a_change_is_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
