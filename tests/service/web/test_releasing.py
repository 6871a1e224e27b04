"""A model's versions, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.calls import ok
from tests.service.web.pages import CUSTOMERS

pytestmark = pytest.mark.slow


def live(model):
    return ok(model.get())["version"]


@pytest.fixture
def three(model):
    for _ in range(3):
        model.train(CUSTOMERS, target="Churn", folds=0)
    return model


def test_a_rollback_goes_back_once_however_it_is_repeated(new_visit, server, three):
    first, second = new_visit(server.url), new_visit(server.url)
    for visit in (first, second):
        visit.open(three, "versions")
        expect(visit.button("Roll back to version 2")).to_be_visible()
    box = first.button("Roll back to version 2").bounding_box()
    first.button("Roll back to version 2").dblclick()
    expect(first.button("Go further back, to version 1")).to_be_visible()
    first.page.mouse.click(box["x"] + 9, box["y"] + 9)
    first.page.keyboard.press("Enter")
    second.press("Roll back to version 2")
    expect(second.main).to_contain_text("Version 2 is live.")
    assert [own["version"] for own in ok(three.get("history"))["history"]] == [1, 2, 3, 2]

    first.press("Go further back, to version 1")
    first.sees_version(1)
    assert live(three) == 1


def test_a_rollback_that_would_now_lead_elsewhere_is_refused(visit, three):
    visit.open(three, "versions")
    expect(visit.button("Roll back to version 2")).to_be_visible()
    ok(three.promote(1))
    visit.press("Roll back to version 2")
    expect(visit.alert).to_be_visible()
    expect(visit.button("Roll back to version 3")).to_be_visible()
    assert live(three) == 1


def test_versions_and_models_are_deleted_only_once_that_is_confirmed(visit, three):
    visit.open(three, "versions")
    visit.press("Delete version 1")
    visit.press("Cancel")
    visit.press("Delete version 2")
    visit.press("Delete the version")
    expect(visit.button("Roll back to version 1")).to_be_visible()
    assert three.numbers() == [1, 3]
    expect(visit.button("Delete version 3")).to_be_hidden()

    visit.press("Delete this model")
    visit.press("Delete the model")
    expect(visit.heading).to_have_text("Models")
    assert three.get().status_code == 404


def test_the_list_shows_the_target_the_interval_and_why_one_was_held_back(visit, model):
    low, high = model.train(CUSTOMERS, target="Churn")["metrics"]["intervals"]["auc"]
    other = model.train(CUSTOMERS, target="Plan", promote="if_better")
    visit.open(model, "versions")
    expect(visit.row("Version 1")).to_contain_text(f"{low:.3f} to {high:.3f}")
    expect(visit.row("Version 2")).to_contain_text("held backPlan")
    expect(visit.main).to_contain_text(other["promotion"]["reason"])
    expect(visit.main).to_contain_text("It predicts another column than the live version")

    visit.press("Make 2 live")
    expect(visit.page.get_by_role("dialog")).to_contain_text("It predicts “Plan”")
    assert live(model) == 1
    visit.press("Make it live")
    expect(visit.main).to_contain_text("Its callers may need to change")
    expect(visit.main).to_contain_text("This version needs 'Churn'")
    assert live(model) == 2
