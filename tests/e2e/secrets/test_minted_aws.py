"""The keys and tokens that AWS hands out stay in the broker, which signs with them."""

import base64
import json
import re

import pytest

from lab import HOST, OTHER_HOST, aws, http1
from lab.minting import Amazon, as_xml, basic

pytestmark = pytest.mark.any_user

OK = (200, None)
NOT_BOUND = (403, "secret-not-bound")
FOREIGN = (403, "foreign-credential")
FAILED = (502, "capture-failed")
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Accept": "application/json"}
PLACEHOLDER = re.compile(r"keyhole-capture-\w+")
ACTIONS = (
    *("AssumeRole", "AssumeRoleWithSAML", "AssumeRoleWithWebIdentity", "AssumeRoot"),
    *("GetSessionToken", "GetFederationToken", "GetDelegatedAccessToken"),
)


@pytest.fixture
def key(policy):
    return aws.add_secret(policy, services=("sts", "iam", "s3", "s3express", "ecr", "codeartifact"))


@pytest.fixture
def amazon(origin, key):
    return Amazon(origin, key)


def call(server, signer, body="", target="/", fields=(), service="sts", host=HOST, **options):
    method, data = ("POST", body.encode()) if body else ("GET", None)
    fields = {**(FORM if body else {}), **dict(fields)}
    if signer:
        fields = aws.sign(signer, method, target, fields, data or b"", service, **options)
    return server.connect(host).request(method, target, fields, data)


def captured(reply, amazon):
    """The one placeholder in a reply that holds nothing of what was minted."""
    text = reply.body.decode()
    assert reply.outcome == OK and "***" not in text, reply
    assert not any(value in text for value in amazon.issued)
    [placeholder] = set(PLACEHOLDER.findall(text))
    return placeholder


def check_signs_as_newest(server, amazon, placeholder, name="X-Amz-Security-Token"):
    reply = call(server, placeholder, "Action=GetCallerIdentity", fields={name: placeholder})
    assert f"<Account>{len(amazon.keys) - 1}<".encode() in reply.body, reply


@pytest.mark.leakcheck
def test_each_action_of_sts_gives_placeholders_that_sign(keyhole, key, amazon):
    server, signer = keyhole.serve(), key.placeholder
    # Each key gets the next, as when roles are chained.
    for action in ACTIONS:
        for request in ({"body": f"Action={action}"}, {"target": f"/?Action={action}"}):
            for fields in ({}, JSON):
                signer = captured(call(server, signer, fields=fields, **request), amazon)
                check_signs_as_newest(server, amazon, signer)
    for fields in ({}, JSON):
        captured(call(server, signer, "Action=GetWebIdentityToken", fields=fields), amazon)
    assert keyhole.records(1)[0]["captured"] == ["sts:AccessKeyId"]


def test_a_captured_key_signs_only_as_far_as_its_issuer_does(keyhole, policy, key, amazon, origin):
    policy.secret("OTHER", [OTHER_HOST])
    policy.allow("open.example.com")
    server = keyhole.serve()
    signer = captured(call(server, key.placeholder, "Action=AssumeRole"), amazon)
    amazon.lifetime = -5
    expired = [
        captured(call(server, signer, "Action=AssumeRole", fields=fields), amazon)
        for fields in ({}, JSON)
    ]
    # With no signature, the key is that of whoever supplied the token.
    amazon.lifetime = 3600
    strangers = [
        captured(call(server, None, f"Action=AssumeRoleWith{each}=theirs"), amazon)
        for each in ("WebIdentity&WebIdentityToken", "SAML&SAMLAssertion")
    ]
    origin.requests.clear()
    cases = [
        (call(server, signer, service="sqs"), NOT_BOUND),
        (call(server, signer, region="us-east-1"), NOT_BOUND),
        (call(server, signer, host=OTHER_HOST), NOT_BOUND),
        (call(server, signer, host="open.example.com"), NOT_BOUND),
        (call(server, signer, fields={"X-Amz-Security-Token": "theirs"}), FOREIGN),
        (call(server, signer, fields={"X-Amz-S3session-Token": "theirs"}), FOREIGN),
        (call(server, signer, "Action=AssumeRoleWithWebIdentity&WebIdentityToken=x"), FOREIGN),
        *((call(server, each), (401, "credential-expired")) for each in expired),
        *((call(server, each), NOT_BOUND) for each in strangers),
    ]
    assert [reply.outcome for reply, _ in cases] == [outcome for _, outcome in cases]
    assert origin.requests == []


def test_a_reply_that_cannot_be_read_is_refused_and_a_file_is_not_read(keyhole, key, amazon):
    server = keyhole.serve()
    edits = [
        base64.b64encode,  # stands for an encoding such as CBOR
        lambda body: body.decode().encode("utf-16"),
        lambda body: b"<!DOCTYPE a []>" + body,
        lambda body: body[:-10],
        lambda body: body.replace(b"Credentials>", b"a:Credentials>"),
        lambda body: body.replace(b"Credentials>", b"Moved>"),
        lambda body: body.replace(b"Fw+", b"Fw&#43;"),
        lambda body: body.replace(b"Fw+", b"<![CDATA[Fw+]]>"),
        lambda body: re.sub(rb"(?s)<Credentials>.*</Credentials>", rb"\g<0>\g<0>", body),
        lambda body: body + b" " * (1 << 20),
    ]
    for index, amazon.edit in enumerate(edits):
        assert call(server, key.placeholder, "Action=AssumeRole").outcome == FAILED, index

    amazon.edit = lambda _: b"<Users>" + b"<User/>" * 200_000 + b"</Users>"
    assert call(server, key.placeholder, "list", service="iam").body == amazon.edit(b"")
    files = {
        "/saved.json": {"Credentials": amazon.new_key()},
        "/token": {"token": "in-a-file-of-that-name"},
        "/federation/credentials": {"roleCredentials": {"accessKeyId": "a", "sessionToken": "b"}},
    }
    for target, document in files.items():
        amazon.edit = lambda _, document=document: json.dumps(document).encode()
        assert json.loads(call(server, key.placeholder, "", target, service="s3").body) == document


def test_iam_s3_express_ecr_and_sso_give_placeholders(keyhole, key, amazon):
    server = keyhole.serve()
    reply = call(server, key.placeholder, "Action=CreateAccessKey", service="iam")
    check_signs_as_newest(server, amazon, captured(reply, amazon))
    reply = call(server, key.placeholder, target="/?session", service="s3express")
    check_signs_as_newest(server, amazon, captured(reply, amazon), "X-Amz-S3session-Token")

    target = {"X-Amz-Target": "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"}
    reply = call(server, key.placeholder, "{}", fields=target, service="ecr")
    token = json.loads(reply.body)["authorizationData"][0]["authorizationToken"]
    login = base64.b64decode(token).decode()
    assert re.fullmatch(f"AWS:{PLACEHOLDER.pattern}", login)
    assert server.get("/v2/", {"Authorization": basic(login)}).outcome == OK

    role = {name[0].lower() + name[1:]: value for name, value in amazon.new_key().items()}
    replies = {
        "/federation/credentials": {"roleCredentials": role},
        "/v1/authorization-token": {"authorizationToken": amazon.mint()},
    }
    amazon.answer = lambda _, path: http1.reply(json.dumps(replies[path]).encode())
    captured(call(server, None, target="/federation/credentials?role_name=a"), amazon)
    captured(
        call(server, key.placeholder, "{}", "/v1/authorization-token", service="codeartifact"),
        amazon,
    )


def test_a_capture_says_where_a_key_from_single_sign_on_signs(keyhole, policy, origin):
    portal, path = "portal.example.com", "/federation/credentials"
    token = policy.secret("SSO", [portal], **{"in": ["header:x-amz-sso_bearer_token"]})
    policy.document["capture"] = {"sso": {"like": "aws-sso", "from": portal + path, "to": HOST}}
    amazon = Amazon(origin, aws.Key("", ""))
    role = {name[0].lower() + name[1:]: value for name, value in amazon.new_key().items()}
    server = keyhole.serve()
    amazon.answer = lambda *_: http1.reply(json.dumps({"roleCredentials": role}).encode())
    reply = server.get(path, {"x-amz-sso_bearer_token": token.placeholder}, portal)
    del amazon.answer
    signer = captured(reply, amazon)
    check_signs_as_newest(server, amazon, signer)
    assert call(server, signer, host=portal).outcome == NOT_BOUND


def test_other_spellings_of_a_request_get_no_key(keyhole, policy, origin):
    key = aws.add_secret(policy, services=("sts", "s3express"), exclusive=False)
    amazon = Amazon(origin, key)
    result = as_xml({"Credentials": amazon.new_key()})
    server = keyhole.serve()
    amazon.answer = lambda *_: http1.reply(f"<a>{result}</a>".encode())
    for target in ("/?session=x", "/?a&%73ession", "//?session", "/bucket?session"):
        reply = call(server, key.placeholder, target=target, service="s3express")
        assert not any(each.encode() in reply.body for each in amazon.issued), target

    xml = {"Content-Type": "text/xml"}
    amazon.answer = lambda *_: http1.reply(f"<a><b>{result}</b></a>".encode(), xml)
    for fields in (
        {"Content-Type": FORM["Content-Type"] + "; charset=cp037"},
        {"Content-Encoding": "other"},
    ):
        captured(call(server, None, "WebIdentityToken=a", fields=fields), amazon)


def test_the_aws_cli_assumes_roles(keyhole, policy, programs):
    host = f"sts.{aws.REGION}.amazonaws.com"
    Amazon(programs.stand_in_for(host), aws.add_secret(policy, to=[host]))
    (keyhole.work / "config").write_text(
        "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/a\n"
        "credential_source = Environment\nregion = eu-west-1\nsts_regional_endpoints = regional\n"
    )
    script = """
        export AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=config
        set -- $(/usr/bin/aws sts assume-role --role-arn arn:aws:iam::123456789012:role/a \\
            --role-session-name test --output text \\
            --query 'Credentials.[AccessKeyId,SecretAccessKey,SessionToken]')
        export AWS_ACCESS_KEY_ID=$1 AWS_SECRET_ACCESS_KEY=$2 AWS_SESSION_TOKEN=$3
        echo "$*"
        /usr/bin/aws --profile role sts get-caller-identity --output text
    """
    result = keyhole.run("sh", "-ec", script)
    assert result.returncode == 0, result.stderr
    assert re.fullmatch(rf"({PLACEHOLDER.pattern}\s){{3}}2\n", result.stdout), result.stdout
