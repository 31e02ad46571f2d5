"""The admin paths of permissions, and of a topic's own list of clusters."""

import pytest
from harness import eventually


def await_sets(admin, path, expected):
    def answers():
        assert {name: set(values) for name, values in admin.get(path).items()} == expected

    eventually(answers)


def test_a_grant_replaces_the_actions_of_its_role_until_it_is_revoked(admin, namespace):
    path = f"namespaces/{namespace}/permissions"
    for role, actions in [("shop", ["consume"]), ("shop", ["produce", "packages"]), ("audit", ["consume"])]:
        assert admin.request("POST", f"{path}/{role}", actions).status_code == 204
    await_sets(admin, path, {"shop": {"produce", "packages"}, "audit": {"consume"}})
    for role in ["shop", "unknown"]:
        assert admin.request("DELETE", f"{path}/{role}").status_code == 204
    await_sets(admin, path, {"audit": {"consume"}})
    assert admin.get(f"namespaces/{namespace}")["auth_policies"]["namespace_auth"] == {"audit": ["consume"]}


@pytest.mark.ours("Pulsar answers 204")
def test_an_unknown_action_is_refused(admin, namespace):
    assert admin.request("POST", f"namespaces/{namespace}/permissions/shop", ["fly"]).status_code == 400


def test_a_topic_has_grants_of_its_own(admin, namespace):
    admin.put(f"persistent/{namespace}/t")
    path = f"persistent/{namespace}/t/permissions"
    assert admin.request("POST", f"{path}/shop", ["produce"]).status_code == 204
    await_sets(admin, path, {"shop": {"produce"}})
    granted = admin.get(f"namespaces/{namespace}")["auth_policies"]["destination_auth"]
    assert granted == {f"persistent://{namespace}/t": {"shop": ["produce"]}}
    assert admin.request("DELETE", f"{path}/shop").status_code == 204
    await_sets(admin, path, {})


def test_a_topic_lists_the_grants_of_its_namespace_too(admin, namespace):
    admin.put(f"persistent/{namespace}/t")
    path = f"persistent/{namespace}/t/permissions"
    assert admin.request("POST", f"namespaces/{namespace}/permissions/shop", ["consume"]).status_code == 204
    assert admin.request("POST", f"{path}/shop", ["produce"]).status_code == 204
    await_sets(admin, path, {"shop": {"produce", "consume"}})


def test_revoking_what_a_topic_has_not_granted_succeeds(admin, namespace):
    admin.put(f"persistent/{namespace}/t")
    assert admin.request("DELETE", f"persistent/{namespace}/t/permissions/shop").status_code == 204


def test_a_list_of_roles_replaces_those_of_its_subscription(admin, namespace):
    path = f"namespaces/{namespace}/permissions"
    for roles in [["old"], ["one", "two"]]:
        assert admin.request("POST", f"{path}/subscription/billing", roles).status_code == 204
    await_sets(admin, f"{path}/subscription", {"billing": {"one", "two"}})
    assert admin.request("DELETE", f"{path}/billing/one").status_code == 204
    await_sets(admin, f"{path}/subscription", {"billing": {"two"}})


def test_a_topic_has_no_list_of_clusters_until_one_is_set(admin, namespace):
    admin.put(f"persistent/{namespace}/t")
    path = f"persistent/{namespace}/t/replication"
    clusters = admin.get(f"namespaces/{namespace}/replication")
    assert admin.request("GET", path).content == b""
    assert admin.get(f"{path}?applied=true") == clusters
    assert admin.request("POST", path, []).status_code == 412
    assert admin.request("POST", path, clusters).status_code == 204

    def is_set():
        assert admin.get(path) == clusters

    eventually(is_set)
    assert admin.request("DELETE", path).status_code == 204
