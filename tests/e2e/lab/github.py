"""A stand-in for GitHub's GraphQL API. It runs real documents against a few objects."""

import json
import re

from lab import http1

API = "api.github.com"
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\.\.\.|\w+|[^\s,]')
USER = {"__typename": "User", "id": "U_1", "login": "test", "name": "Test"}
LABEL = {"id": "LA_1", "name": "bug"}


class Document:
    """Reads selections as (alias, name, arguments, selections). A fragment has no alias."""

    def __init__(self, text, variables):
        self.tokens = TOKEN.findall(text)[::-1]
        self.variables = variables
        self.fragments = {}
        while self.tokens:
            heading = []
            while self.tokens[-1] != "{":
                heading.append(self.tokens.pop())
            if heading[:1] == ["fragment"]:
                self.fragments[heading[1]] = self.selections()
            else:
                self.is_mutation = heading[:1] == ["mutation"]
                self.root = self.selections()

    def take(self, token):
        return self.tokens[-1] == token and self.tokens.pop()

    def until(self, end, read):
        return list(iter(lambda: end if self.take(end) else read(), end))

    def pair(self):
        name, _ = self.tokens.pop(), self.tokens.pop()
        return name, self.value()

    def value(self):
        if self.take("["):
            return self.until("]", self.value)
        if self.take("{"):
            return dict(self.until("}", self.pair))
        if self.take("$"):
            return self.variables.get(self.tokens.pop())
        return self.tokens.pop().strip('"')

    def selections(self):
        return self.until("}", self.selection) if self.take("{") else None

    def selection(self):
        if self.take("..."):
            self.take("on")
            return None, self.tokens.pop(), {}, self.selections()
        alias = name = self.tokens.pop()
        if self.take(":"):
            name = self.tokens.pop()
        arguments = dict(self.until(")", self.pair)) if self.take("(") else {}
        return alias, name, arguments, self.selections()

    def select(self, value, selections):
        if isinstance(value, list):
            return [self.select(each, selections) for each in value]
        if value is None or selections is None:
            return value
        result = {}
        for alias, name, arguments, inner in selections:
            if alias:
                member = value.get(name)
                member = member(**arguments) if callable(member) else member
                result[alias] = self.select(member, inner)
            elif not inner or name == value.get("__typename"):
                result.update(self.select(value, inner or self.fragments[name]))
        return result


def connection(*nodes):
    return {"nodes": list(nodes), "totalCount": len(nodes), "pageInfo": {"hasNextPage": False}}


def json_reply(value):
    return http1.reply(json.dumps(value).encode(), {"Content-Type": "application/json"})


class GitHub:
    """Has Acme/App and stranger/tool. `mutations` has the name and input of each that was run.

    Their ids are R, PR, I, IC and D, for a discussion, followed by _app or _tool. G_1 is a gist.
    """

    def __init__(self, origin):
        self.origin = origin
        self.mutations = []
        self.nodes = {"G_1": {"__typename": "Gist"}}
        self.repositories = {}
        self.app = self.add_repository("Acme", "App")
        self.add_repository("stranger", "tool")
        origin.routes["/graphql"] = self.answer

    def add_repository(self, owner, name):
        def add(prefix, kind, **members):
            key = f"{prefix}_{name.lower()}"
            self.nodes[key] = {"__typename": kind, "id": key, **members}
            return self.nodes[key]

        url = f"https://github.com/{owner}/{name}"
        repository = add("R", "Repository", name=name, nameWithOwner=f"{owner}/{name}")
        inside = {"repository": repository, "author": USER, "state": "OPEN"}
        comment = add("IC", "IssueComment", **inside, viewerDidAuthor=True, url=f"{url}/pull/7#c")
        pull = add("PR", "PullRequest", **inside, number=7, url=f"{url}/pull/7")
        pull.update(title="Fix the door", comments=connection(comment), headRefName="door")
        issue = add("I", "Issue", **inside, number=3, url=f"{url}/issues/3")
        add("D", "Discussion", **inside)
        repository.update(
            owner={"login": owner},
            viewerPermission="WRITE",
            hasIssuesEnabled=True,
            defaultBranchRef={"name": "main"},
            pullRequest=pull,
            pullRequests=lambda headRefName=None, **_: connection(*[pull][bool(headRefName) :]),
            issue=issue,
            issueOrPullRequest=issue,
            labels=connection(LABEL),
            assignableUsers=connection(USER),
            suggestedActors=connection(USER),
        )
        self.repositories[f"{owner}/{name}".lower()] = repository
        return repository

    def mutation(self, name):
        def run(input):
            self.mutations.append((name, input))
            comment = self.nodes["IC_app"]
            return {
                "pullRequest": self.nodes["PR_app"],
                "issueComment": comment,
                "commentEdge": {"node": comment},
            }

        return run

    def answer(self, stream, request):
        body = json.loads(stream.read_body(request).body)
        document = Document(body["query"], body.get("variables") or {})
        root = {
            "viewer": USER,
            "repository": lambda owner, name: self.repositories.get(f"{owner}/{name}".lower()),
            "nodes": lambda ids: [self.nodes.get(each) for each in ids],
        }
        if document.is_mutation:
            root = {name: self.mutation(name) for _, name, _, _ in document.root}
        stream.send(json_reply({"data": document.select(root, document.root)}))
