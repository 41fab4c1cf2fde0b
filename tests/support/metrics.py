"""Read a gateway's metrics."""

from prometheus_client.parser import text_string_to_metric_families


def samples(client):
    with client.connected() as connection:
        connection.request("GET", "/metrics")
        response = connection.getresponse()
        assert response.status == 200
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


def total(client, name, **labels):
    found = (one for one in samples(client) if one.name == f"thinkwire_{name}")
    return sum(one.value for one in found if labels.items() <= one.labels.items())
