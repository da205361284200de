"""Label selectors, as far as the chart uses them."""


def selects(selector, labels):
    assert all(term["operator"] == "Exists" for term in selector.get("matchExpressions", []))
    present = all(term["key"] in labels for term in selector.get("matchExpressions", []))
    return present and selector.get("matchLabels", {}).items() <= labels.items()
