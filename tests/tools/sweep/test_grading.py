import pytest
from hypothesis import given
from hypothesis import strategies as st

from thinkwire.tools.sweep.grading import agreement_with, check_for

# The expected answer, answers that are right, and answers that are wrong.
CASES = [
    ("10", ["10", "It is 10.", "**10.0**", "$10", "5 + 5 = 10", "答案是10。", "１０", "10 m²", "10km"], []),
    ("10", ["20-10", "1e1", "(10)", "10 cm^2"], ["100", "110", "0.10", "10.5", "-10", "10,000", "10/3", ""]),
    ("10", ["The answer is 10, since 70 / 7 is not 9.", "Answer: 4 + 6 = 10"], ["10 is wrong: 12"]),
    ("10", [r"\boxed{10} after 3 steps", "**Answer:**\n10\nIt took 3 steps"], [r"10, so \boxed{12}"]),
    (
        "2",
        [r"\boxed{\text{2 apples}}"],
        [r"\boxed{\sqrt{2}}", r"2\pi", "x^2", "2^5", "H2O", r"5. 2 \boxed{x}"],
    ),
    ("1,234,567", ["1234567", r"\boxed{1{,}234{,}567}", r"1\,234\,567", "1\u202f234\u202f567"], ["567"]),
    ("1 200", ["$1,200.00"], ["200", "1.200", "1,2001"]),
    ("-7", ["5 - 12 = −7", "-$7"], ["7", "12-7"]),
    ("3/4", ["0.75", ".75", r"\boxed{\frac{3}{4}}", r"\dfrac34", "6 / 8", "¾"], ["4", "3/40", "0.7501"]),
    ("-0.5", [r"-\frac{1}{2}"], [r"\frac{1}{2}"]),
    ("1.5", ["1 1/2", "1½", r"1\frac{1}{2}"], ["11/2"]),
    ("2/3", ["0.667", "0.66667"], ["0.67", "0.6"]),
    ("25%", ["25 percent", r"25\%"], ["250%"]),
    ("9007199254740993", ["9007199254740993"], ["9007199254740992"]),
    ("Six and 66 make 72.\n#### 72", ["72"], ["66"]),
    ("B", ["B", "b.", "(B) Paris", "I pick B.", "A good guess is B", "Not A. The answer is B, not C."], []),
    ("B", [r"\boxed{\text{B}}"], ["Berlin", "A or B", "C", "B-52", "The answer is C. B is close."]),
    ("a", ["A", "A is right", "Answer: A) 12"], ["A cat sat", "It is a cat"]),
    ("no", ["No.", "False", "No, yes-men lie"], ["Yes, no doubt", "I do not know"]),
    ("New York", ["It is new  york.", "**New York**!", "New York's"], ["New Yorker", "York"]),
    (
        "Paris",
        ["Paris, France", "The answer is this:\nParis🎉"],
        ["Not Paris. The answer is Lyon.", "comparison"],
    ),
    ("10 km", ["About 10 km."], ["110 km", "0.10 km", "-10 km"]),
    ("10", ["Ten", "Five and five make ten.", "The answer is ten, not nine"], ["Often", "Ten thousand"]),
    ("10", [], ["Ten, or rather 11", "The tenth", "Minus ten", "A ten-speed"]),
    ("1", ["Only one."], ["Twenty-one", "one-third", "None"]),
    ("2342", ["Two thousand three hundred and forty-two"], ["forty-two"]),
    ("7", ["Between ten and seven"], ["seventeen", "seventy"]),
    (
        "Paris",
        ["Not Lyon: Paris", "Not Paris, Texas, but Paris, France"],
        ["not Paris", "It isn't Paris."],
    ),
    ("true", ["That is not false", "True, not false"], ["That is not true.", "It isn't true"]),
    ("no", ["It is not, no."], []),
    ("C++", ["Use c++."], ["Use C."]),
    ("北京", ["首都是北京。"], ["南京"]),
    ("राम", ["वह राम है।", "वह राम।"], ["रामायण"]),
]


@pytest.mark.parametrize(("expected", "right", "wrong"), CASES)
def test_an_answer_is_graded_by_the_kind_of_the_expected_one(expected, right, wrong):
    assert list(filter(check_for([expected], "auto"), right + wrong)) == right


@pytest.mark.parametrize(
    ("grade", "expected", "right", "wrong"),
    [
        ("exact", "Ten", "\nTen ", "ten"),
        ("regex", r"^\d+ km$", "\n12 km", "12 km or so"),
        ("math", r"\frac{\sqrt{2}}{2}", r"So $\boxed{\frac{1}{\sqrt{2}}}$.", r"\boxed{\sqrt{2}}"),
        ("math", "(1,2]", r"\boxed{\left(1, 2\right]}", r"\boxed{[1,2]}"),
        ("text", "10", "10 or 12", "100"),
    ],
)
def test_another_way_of_grading_can_be_chosen(grade, expected, right, wrong):
    assert list(filter(check_for([expected], grade), [right, wrong])) == [right]


@pytest.mark.parametrize(
    ("reference", "same", "other"),
    [
        ("So 6 * 7 = 42.", "42", "6"),
        ("B) 12", "Answer: B", "C) 12"),
        ("Paris.", "The answer is paris", "Lyon"),
    ],
)
def test_two_replies_agree_when_they_come_to_the_same(reference, same, other):
    assert list(filter(agreement_with(reference, "auto"), [same, other, ""])) == [same]


@given(st.integers(-(10**20), 10**20), st.integers(-(10**20), 10**20), st.sampled_from(["{}", "{:,}"]))
def test_a_number_matches_only_itself(number, other, spelling):
    check = check_for([str(number)], "auto")
    assert check(f"Not {other}, but {spelling.format(number)}.")
    assert check(f"Not {number}, but {spelling.format(other)}.") == (number == other)


@pytest.mark.parametrize(
    "junk", ["9" * 50_000, "1/0", "1e99999", "\\boxed{" * 5000, "1," * 20_000, "\\frac{"]
)
def test_a_degenerate_answer_is_wrong_and_no_failure(junk):
    assert not check_for(["7", "B", "yes", "Paris"], "auto")(junk)


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("**Answer:** She would earn $132 after 12 hours.", "132"),
        ("She earns **$132** for her 12 Hours", "132"),
        ("She earns $132 after 13 hours.", "13"),
        ("She earns $132 after 2 hours.", "2"),
        ("She works 12 hours.", "12"),
        ("9 + 3 = 12 hours", "12"),
        ("Half of 24 is 12 hours.", "12"),
        ("That is 720 minutes. She needs 12 hours.", "12"),
    ],
)
def test_a_quantity_of_the_prompt_after_the_result_is_not_the_result(answer, result):
    prompt = "A sitter earns $11 an hour. What does she earn in 12 hours?"
    assert check_for([result], "auto", prompt)(answer)
    assert agreement_with(answer, "auto", prompt)(result)
    assert agreement_with(result, "auto", prompt)(answer)
