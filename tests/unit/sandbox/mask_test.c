#include "policy/unbound.h"
#include "sandbox/workspace/keys/bindings.h"
#include "sandbox/workspace/keys/mask.h"
#include "tests/unit/support/policy_text.h"

#define TOKEN "x7Kq9ZpL2mVt8RbN4cWy6HdJ"
#define BOUND "placeholder-of-service"
#define BY_NAME "placeholder-of-helper"
#define CERTIFICATE "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n"
#define PRIVATE_KEY "-----BEGIN PRIVATE KEY-----\n" TOKEN "\nAb3=\n-----END PRIVATE KEY-----"

static struct buffer bindings;
static struct masker masker;

/* SERVICE has a value that would pass for harmless. The value of HELPER is not known. */
static int set_up(UNUSED void **state)
{
    struct policy *policy =
        policy_from_text("secrets:\n"
                         "  SERVICE: {file: a, to: [a.example.com], placeholder: " BOUND "}\n"
                         "  HELPER: {file: b, to: [b.example.com], placeholder: " BY_NAME "}\n");
    bindings_make(policy, masker.seed, (struct slice[]){SLICE("open/sesame"), {0}}, &bindings);
    masker.bindings = buffer_slice(&bindings);
    policy_free(policy);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    buffer_free(&bindings);
    return 0;
}

/* Writes each unbound placeholder as <NAME>. */
static void assert_abridged(struct slice text, const char *expected)
{
    struct buffer abridged = {0};
    while (text.length) {
        size_t length = unbound_length(text);
        if (length)
            buffer_printf(&abridged, "<%.*s>", SLICE_PRINT(unbound_find_name(text)));
        else
            buffer_append(&abridged, slice_take(text, 1));
        text = slice_drop(text, size_max(length, 1));
    }
    assert_slice(buffer_slice(&abridged), expected);
    buffer_free(&abridged);
}

static void key_files_are_known_by_name(UNUSED void **state)
{
    struct slice keys = SLICE(
        "/p/.env /p/.env.local /p/prod.env /p/.envrc /p/.dev.vars /p/.flaskenv /p/.env~ /p/#.env# "
        "/p/.env.swp /p/..env.swp /p/.npmrc.bak /p/.npmrc.swp /p/.npmrc.tmp.123.456 /p/.netrc.~1~ "
        "/p/.secrets.json.swp /p/.aws/credentials /p/.cargo/credentials.toml "
        "/p/.docker/config.json "
        "/p/kubeconfig /p/.kube/config /p/a.auto.tfvars /p/terraform.tfstate.backup /p/id_rsa "
        "/p/id_ed25519_work /p/config/master.key /p/a.p12 /p/my-service-account.json /p/auth.json "
        "/p/secrets.yaml /p/secrets.prod.yml /p/node_modules/a/.env");
    struct slice others =
        SLICE("/p/main.c /p/a /p/~ /p/1.2.3 /p/.environment /p/env /p/config.json /p/credentials "
              "/p/id_rsa.pub /p/node_modules/a/test.pem /p/lib/site-packages/a.key /p/secrets.py "
              "/p/.env/pyvenv.cfg /p/locales/en/auth.json /p/main.c~");
    char path[64];
    for (struct slice item; slice_next(&keys, ' ', &item);) {
        if (!slice_to_string(item, path, sizeof path) || !is_key_file_name(path))
            fail_msg("%s is a key file", path);
    }
    for (struct slice item; slice_next(&others, ' ', &item);) {
        if (!slice_to_string(item, path, sizeof path) || is_key_file_name(path))
            fail_msg("%s is no key file", path);
    }
}

static void harmless_files_are_shown(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"/.env", ""},
        {"/.env", "PORT=3000\nDEBUG=true\nNODE_ENV=development\nAPI_KEY=\nTOKEN=\"\"\nHELPER=\n"},
        {"/.env", "HOST=db.c9akciq32.us-east-1.rds.amazonaws.com:5432\nIP=192.168.100.100:8080\n"},
        {"/.env", "DIR=/var/lib/app\nKEY_FILE=./certs/a.pem\nAPP='My App'\nTO=me@example.com\n"},
        {"/.env", "PASSWORD=${DB_PASSWORD}\nKEY=$OTHER_KEY\nOUT=${HOME}/out\nMAX_TOKENS=4096\n"},
        {"/.env", "MODEL=claude-3-5-sonnet-20241022\nREGION=us-east-1\nUSE_AUTH=false\n"},
        {"/.env", "URL=postgres://app:${PASS}@${HOST}:${PORT}/app?sslmode=require\n"},
        {"/.env", "CORS=http://localhost:3000,https://example.com\nR=http://h:4873/@scope/a\n"},
        {"/.env", "# Don't commit this (see https://example.com/docs).\n# -------\n# PORT=80\n"},
        {"/.env", "KEY=" BOUND "\nOLD_KEY=keyhole-unbound-A-0123456789abcdef\n"},
        {"/.envrc", "#!/bin/bash\nuse flake\nif [ -f .env ]; then\n  dotenv\nfi\nexport EDITOR\n"},
        {"/.npmrc", "@a:registry=https://npm.example.com/\n//h/:_authToken=${NPM_TOKEN}\n"},
        {"/a.pem", "subject=CN = a\n" CERTIFICATE CERTIFICATE},
        {"/a.key", "-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer masked = {0};
        if (mask_file(&masker, cases[i][0], slice_of(cases[i][1]), &masked) != MASK_HARMLESS)
            fail_msg("case %zu gave: %s", i, buffer_string(&masked));
    }
}

static void what_cannot_be_masked_is_hidden(UNUSED void **state)
{
    static const struct {
        const char *path;
        struct slice contents;
    } cases[] = {
        {"/a.pem", SLICE_INIT(CERTIFICATE PRIVATE_KEY)},
        {"/a.pem", SLICE_INIT(CERTIFICATE "-----BEGIN OpenVPN Static key V1-----\n")},
        {"/master.key", SLICE_INIT("0123456789abcdef0123456789abcdef")},
        {"/a.ppk", SLICE_INIT("PuTTY-User-Key-File-3: ssh-rsa\n")},
        {"/.env", SLICE_INIT("\xff\xfeK\0=\0x\0")},
        {"/.env.swp", SLICE_INIT("b0VIM 9.0\0\0")},
        {"/secrets.json", SLICE_INIT("{\"a\": \"b")},
        {"/secrets.json", SLICE_INIT("swordfish")},
        {"/a.tfvars", SLICE_INIT("a = <<END\nswordfish\nEND\n")},
        {"/.netrc", SLICE_INIT("machine a password two words")},
        {"/.pgpass", SLICE_INIT("swordfish")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer masked = {0};
        struct error error;
        if (mask_file(&masker, cases[i].path, cases[i].contents, &masked) != MASK_HIDDEN)
            fail_msg("case %zu gave: %s", i, buffer_string(&masked));
        assert_false(
            unmask_file(&masker, cases[i].path, cases[i].contents, SLICE(""), &masked, &error));
    }
}

/* A path, the file, and what is shown. */
static const char *const masked_cases[][3] = {
    {"/.env", "A=" TOKEN "\nPORT=1\n", "A=<A>\nPORT=1\n"},
    {"/.env", "PIN=1234\nDB_PASS=dev\napiKey=a\n",
     "PIN=<PIN>\nDB_PASS=<DB_PASS>\napiKey=<apiKey>\n"},
    {"/.env", "A=hunter2\nB=admin:word\nPASS=$ecret", "A=<A>\nB=<B>\nPASS=<PASS>"},
    {"/.env", "A=123e4567-e89b-12d3-a456-426614174000", "A=<A>"},
    {"/.env", "AUTH_USER=me\nPASS_USER=a", "AUTH_USER=me\nPASS_USER=<PASS_USER>"},
    {"/.env", "A=${B:-" TOKEN "}", "A=<A>"},
    {"/.env",
     "\xef\xbb\xbf"
     "export KEY = 'a b' # c\r\nB=1\r\n",
     "\xef\xbb\xbf"
     "export KEY = '<KEY>' # c\r\nB=1\r\n"},
    {"/.env", "KEY=a#b # c\rPASS=#d\r", "KEY=<KEY> # c\rPASS=<PASS>\r"},
    {"/.env", "A=\"" PRIVATE_KEY "\"\nB=1", "A=\"<A>\"\nB=1"},
    {"/.env", "A=" PRIVATE_KEY "\nB=1",
     "A=-----BEGIN PRIVATE KEY-----\n<SECRET>\n<SECRET>\n<SECRET>\nB=1"},
    {"/.env", "KEY=\"a\\\"b\"\nPASS='a'b\nPIN=\"1\nB=1",
     "KEY=\"<KEY>\"\nPASS=<PASS>\nPIN=<PIN>\nB=1"},
    {"/.env", "KEY=a\\\nb=c\nB=1", "KEY=<KEY>\nB=1"},
    {"/.env", "export A=1 KEY=b", "export A=<A>"},
    {"/.env", "swordfish\nKEY value\n" TOKEN "==\n", "<SECRET>\n<SECRET>\n<SECRET>\n"},
    {"/.env", "# OLD_KEY=a b\n#PIN = \"1\" old\n", "# OLD_KEY=<OLD_KEY>\n#PIN = \"<PIN>\" old\n"},
    {"/.env", "A=1 # was (" TOKEN ").\n# password: a",
     "A=1 # was (<SECRET>).\n# password: <password>"},
    {"/.env", "# see redis://:pw@h/0", "# see redis://:<SECRET>@h/0"},

    {"/.env", "U=postgres://app:dev@db:5432/app", "U=postgres://app:<U>@db:5432/app"},
    {"/.env", "U=mysql://app:a/b?c@d#e@db/app", "U=mysql://app:<U>@db/app"},
    {"/.env", "U=mysql://app:12/b@db/app", "U=mysql://app:<U>@db/app"},
    {"/.env", "U=https://" TOKEN "@o1.sentry.io/4", "U=https://<U>@o1.sentry.io/4"},
    {"/.env", "U=https://h/hooks/T1/" TOKEN, "U=https://h/hooks/T1/<U>"},
    {"/.env", "U=https://h/?v=2&key=a&b=" TOKEN, "U=https://h/?v=2&key=<U>&b=<U>"},
    {"/.env", "U=jdbc:sqlserver://h:1;password=a", "U=jdbc:sqlserver://h:1;password=<U>"},
    {"/.env", "U=amqp://a:b@h, amqp://c:d@i", "U=amqp://a:<U>@h, amqp://c:<U>@i"},

    {"/.env", "A=open/sesame\nHELPER=1\nSERVICE=x",
     "A=" BOUND "\nHELPER=" BY_NAME "\nSERVICE=" BOUND},
    {"/.env", "HELPER=open/sesame\nA=" BOUND, "HELPER=" BOUND "\nA=" BOUND},
    {"/.env", "U=redis://:open%2Fsesame@h", "U=redis://:" BOUND "@h"},
    {"/.env", "A=Bearer open/sesame # open/sesame", "A=<A> # " BOUND},
    {"/.env", "HELPER=a\nHELPER=b", "HELPER=" BY_NAME "\nHELPER=" BY_NAME},

    {"/.npmrc", "//h:1/:_authToken=a\n; //h/:_auth=b",
     "//h:1/:_authToken=<_authToken>\n; //h/:_auth=<_auth>"},
    {"/.npmrc", "//h/" TOKEN "/:_authToken=a", "<SECRET>=<SECRET>"},
    {"/.pypirc", "[a]\nservers =\n  pypi\npassword: a\n",
     "[a]\nservers =\n  pypi\npassword: <password>\n"},
    {"/.git-credentials", "https://me:a@github.com\n", "https://me:<SECRET>@github.com\n"},
    {"/.netrc", "machine h login me password \"a b\"\n# password c",
     "machine h login me password \"<password>\"\n# password <password>"},
    {"/.pgpass", "h:5432:*:a\\:b:c:d\n", "h:5432:*:a\\:b:<PGPASSWORD>\n"},
    {"/a.tfvars", "pin = 12\nkeys = [\"a\",\n \"b\"]\nn = { size = 2, key = \"c\" }\n",
     "pin = \"<pin>\"\nkeys = [\"<keys>\",\n \"<keys>\"]\nn = { size = 2, key = \"<key>\" }\n"},
    {"/secrets.toml", "[a]\nkey = '''\nb'\n'''\n", "[a]\nkey = '''<key>'''\n"},
    {"/secrets.json", "{\"port\":1,\"pin\":2,\"tokens\":{\"a\":\"b\",\"url\":\"c\"},\"d\":[true]}",
     "{\"port\":1,\"pin\":\"<pin>\",\"tokens\":{\"a\":\"<a>\",\"url\":\"c\"},\"d\":[true]}"},
    {"/secrets.json", "{\"" TOKEN "\": \"me\"}", "{\"<SECRET>\": \"me\"}"},
    {"/secrets.yml", "---\na: &a\n  key: |\n    b: c\n\n    d\n  port: 1\ne:\n  <<: *a\n",
     "---\na: &a\n  key: |\n    <key>\n  port: 1\ne:\n  <<: *a\n"},
    {"/secrets.yml", "keys:\n- a\n- b\npass: c\n  d\nusers:\n- name: e\n  token: f\n  role: g\n",
     "keys:\n- <keys>\n- <keys>\npass: <pass>\n  <pass>\nusers:\n- name: e\n  token: <token>\n  "
     "role: g\n"},
};

static void keys_are_masked_and_come_back(UNUSED void **state)
{
    for (size_t i = 0; i < COUNT_OF(masked_cases); i++) {
        const char *path = masked_cases[i][0];
        struct slice original = slice_of(masked_cases[i][1]);
        struct buffer masked = {0};
        struct buffer again = {0};
        struct error error;
        if (mask_file(&masker, path, original, &masked) != MASK_REPLACED)
            fail_msg("not masked: %s", masked_cases[i][1]);
        assert_abridged(buffer_slice(&masked), masked_cases[i][2]);
        if (!unmask_file(&masker, path, original, buffer_slice(&masked), &again, &error))
            fail_msg("case %zu: %s", i, error.message);
        assert_slice(buffer_slice(&again), masked_cases[i][1]);
        buffer_free(&masked);
        buffer_free(&again);
    }
}

static void a_placeholder_depends_on_seed_path_name_and_value(UNUSED void **state)
{
    struct masker other = {.seed = {1}};
    struct buffer masked[5] = {0};
    mask_file(&masker, "/.env", SLICE("KEY=a"), &masked[0]);
    mask_file(&masker, "/.env", SLICE("KEY=a"), &masked[1]);
    mask_file(&masker, "/.env", SLICE("KEY=b"), &masked[2]);
    mask_file(&masker, "/b/.env", SLICE("KEY=a"), &masked[3]);
    mask_file(&other, "/.env", SLICE("KEY=a"), &masked[4]);
    for (size_t i = COUNT_OF(masked); i-- > 0;) {
        assert_int_equal(slice_equal(buffer_slice(&masked[0]), buffer_slice(&masked[i])), i < 2);
        buffer_free(&masked[i]);
    }
}

static void an_edit_may_not_lose_or_move_a_value(UNUSED void **state)
{
    /* The original, the edit with % for its one placeholder, and the result or a part of the error.
     */
    static const char *const cases[][3] = {
        {"KEY=pw\nA=1", "A=2\nB=3\nexport KEY=\"%\"\n", "A=2\nB=3\nexport KEY=\"pw\"\n"},
        {"KEY=pw", "# KEY=%", "# KEY=pw"},
        {"A=1", "A=" BOUND, "A=" BOUND},
        {"KEY=pw", "", "!KEY would be lost"},
        {"KEY=pw", "KEY=other", "!lost"},
        {"KEY=pw", "KEY=keyhole-unbound-KEY-0123456789abcdef", "!lost"},
        {"KEY=pw", "NAME=%", "!moved"},
        {"KEY=pw", "OTHER_KEY=%", "!moved"},
        {"KEY=pw", "# %", "!moved"},
        {"KEY=pw", "KEY=%x", "!changed"},
        {"KEY=pw", "A=\"\nKEY=%\n\"", "!moved"},
        {"KEY=pw", "KEY=%\nKEY=%", "!copied"},
        {"KEY='pw #b'", "KEY=%", "!changed"},
        {"KEY=pw", "KEY=%\n\x01", "!cannot be masked"},
        {"[a]\nkey=pw", "[b]\nkey=%", "!moved"},
        {"U=https://a:pw@h/", "U=https://a:%@other/", "!moved"},
        {"U=https://a:pw@h/", "U=https://a@h/%", "!moved"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer masked = {0};
        struct buffer edited = {0};
        struct buffer result = {0};
        struct error error = {0};
        mask_file(&masker, "/.env", slice_of(cases[i][0]), &masked);
        struct slice placeholder = buffer_slice(&masked);
        placeholder = slice_drop(placeholder, slice_search(placeholder, SLICE(UNBOUND_PREFIX)));
        placeholder = slice_take(placeholder, unbound_length(placeholder));
        for (const char *c = cases[i][1]; *c; c++)
            buffer_append(&edited, *c == '%' ? placeholder : slice_bytes(c, 1));

        bool ok = unmask_file(&masker, "/.env", slice_of(cases[i][0]), buffer_slice(&edited),
                              &result, &error);
        const char *expected = cases[i][2];
        if (expected[0] != '!')
            assert_slice(buffer_slice(&result), expected);
        else if (ok || buffer_length(&result) || !strstr(error.message, expected + 1))
            fail_msg("case %zu: %s", i, error.message);
        assert_null(strstr(error.message, "pw"));
        buffer_free(&masked);
        buffer_free(&edited);
        buffer_free(&result);
    }
}

static void logins_are_masked_in_any_text(UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"url = https://x:pw@h/a.git\n", "url = https://x:<URL_PASSWORD>@h/a.git\n"},
        {"[url \"https://" TOKEN "@h/\"]", "[url \"https://<URL_PASSWORD>@h/\"]"},
        {"https://p/https://x:open%2Fsesame@h", "https://p/https://x:" BOUND "@h"},
        {"<me@h> clone: from ssh://git@h:22/a me@h", "<me@h> clone: from ssh://git@h:22/a me@h"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer masked = {0};
        mask_logins(&masker, "/.git/config", slice_of(cases[i][0]), &masked);
        assert_abridged(buffer_slice(&masked), cases[i][1]);
        buffer_free(&masked);
    }
}

static void bindings_hold_no_value_and_refuse_other_versions(UNUSED void **state)
{
    struct bindings read;
    assert_int_equal(slice_search(masker.bindings, SLICE("sesame")), masker.bindings.length);
    assert_true(bindings_read(masker.bindings, masker.seed, &read));
    assert_false(bindings_read(slice_take(masker.bindings, 9), masker.seed, &read));
    assert_false(bindings_read(SLICE("\x02"), masker.seed, &read));
    assert_int_equal(read.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(key_files_are_known_by_name),
        cmocka_unit_test(harmless_files_are_shown),
        cmocka_unit_test(what_cannot_be_masked_is_hidden),
        cmocka_unit_test(keys_are_masked_and_come_back),
        cmocka_unit_test(a_placeholder_depends_on_seed_path_name_and_value),
        cmocka_unit_test(an_edit_may_not_lose_or_move_a_value),
        cmocka_unit_test(logins_are_masked_in_any_text),
        cmocka_unit_test(bindings_hold_no_value_and_refuse_other_versions),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
