"""The words by which a model says that the markup after them is only a sample, or a call that it won't make.

The phrases are narrow, and must end the text: "Let me open the example:" leads a real call.
"""

import re

LONGEST = 160  # characters that are looked at

_THING = r"(?:(?:tool|function) )?(?:call|invocation|usage|request|syntax|format|markup|output|response)s?"
_IT = r"(?:it|this|that|them|these|those|so|(?:this|that|the following)(?: \w+){0,2})"
_FEW_WORDS = r"(?: [^\s.:;,]+){1,12}"

# These count only as a whole clause.
_CLAUSES = (
    r"(?:just )?(?:for|as an?|by way of) (?:example|instance|illustration|sample)",
    r"for illustration(?: purposes)?(?: only)?",
    rf"(?:an? |one |another )?(?:example|sample)s?(?: {_THING})?(?: \d+)?",
    r"e\.g\.?|such as|hypothetically",
    r"zum beispiel|beispiel|par exemple|exemple|por ejemplo|ejemplo|por exemplo|(?:per|ad) esempio|например|пример",
    r"例如|比如|示例|例|(?:调用)?示例如下|举个例子|举例|例えば|たとえば|예를 들어|예시",
)
# These may end a longer clause.
_ENDINGS = (
    rf"(?:here(?:'s| is)|this is|that is|below is|the following is) (?:just |only )?(?:an?|one|another) (?:\w+ )?"
    rf"(?:example|sample|illustration)(?: {_THING}| of (?:how|what|an? {_THING}|the {_THING})(?:{_FEW_WORDS})?)?",
    r"(?:show|give) you an example",
    r"(?:would|could|might|should|will) look (?:something )?like(?: this| that| so| the following)?",
    rf"{_THING} (?:\w+ )?looks? (?:something )?like(?: this| that| so| the following)?",
    rf"(?:here(?:'s| is)|this is) (?:how|what){_FEW_WORDS} (?:would|might) look(?: like)?",
    rf"(?:an? |the )(?:example|sample) (?:{_THING} )?(?:is|would be|follows)",
    r"\b(?:i|we)(?: will not| won't| cannot| can't| must not| should not| shouldn't| refuse to|(?:'m| am) not going to)"
    rf"(?: (?:do|run|execute|make|call|send) {_IT})?",
    rf"(?:do not|don't|never) (?:run|execute) {_IT}",
    r"\bi (?:refuse|decline)",
    r"我(?:不会|不能|拒绝)执行(?:它|这个\w{0,4}|以下\w{0,4})?",
)
_CLAUSE_START = r"(?:\A|[.!?;,:(\n—。，！？；#]|\s-)\s*(?:(?:and|but|so|or) )?"
_CLAUSE_END = r"\)?\s?[:：.,]?\Z"
_FIND = re.compile(rf"(?:{_CLAUSE_START}(?:{'|'.join(_CLAUSES)})|{'|'.join(_ENDINGS)}){_CLAUSE_END}").search
_PLAIN = str.maketrans({"’": "'", "*": None, "_": None})


def disowns_what_follows(text: str) -> bool:
    """`text` is what stands before the markup, up to its last character that is no white space."""
    return _FIND(text.lower().translate(_PLAIN)) is not None
