"""A job's id as people type it: a decimal number, or any other form of RFC 19."""

import re
from collections.abc import Callable, Iterable

from fluxres.model.errors import InputError, quote

MAX_ID = 2**63 - 1  # What the store's integers hold.
MAX_NAMED = 1_000_000

_MAX_CHARS = 100
_F58_DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
# The digits of base 576: Unicode 6.0's emoji, in the order that RFC 19 gives them.
_EMOJI_DIGITS = (
    "😃😄😁😆😅😂😉😊😍😘😚😋😜😝😏😒😌😔😪😷😵😲😳😨😰😥😢😭😱😖😣😞😓😩😫😤"
    "😡😠👿💀💩👹👺👻👽👾😺😸😹😻😼😽🙀😿😾🙈🙉🙊💌💘💝💖💗💓💞💕💟💔💛💚💙💜"
    "💋💯💢💥💫💦💨💬💤👋👌👈👉👆👇👍👎👊👏🙌👐🙏💅💪👂👃👀👅👄👶👦👧👱👨👩👴"
    "👵🙍🙎🙅🙆💁🙋🙇👮💂👷👸👳👲👰👼🎅💆💇🚶🏃💃👯🏂🏄🏊🛀👫💏💑👪👤👣🐵🐒🐶"
    "🐩🐺🐱🐯🐴🐎🐮🐷🐗🐽🐑🐫🐘🐭🐹🐰🐻🐨🐼🐾🐔🐣🐤🐥🐦🐧🐸🐢🐍🐲🐳🐬🐟🐠🐡🐙"
    "🐚🐌🐛🐜🐝🐞💐🌸💮🌹🌺🌻🌼🌷🌱🌴🌵🌾🌿🍀🍁🍂🍃🍄🍇🍈🍉🍊🍌🍍🍎🍏🍑🍒🍓🍅"
    "🍆🌽🌰🍞🍖🍗🍔🍟🍕🍳🍲🍱🍘🍙🍚🍛🍜🍝🍠🍢🍣🍤🍥🍡🍦🍧🍨🍩🍪🎂🍰🍫🍬🍭🍮🍯"
    "🍵🍶🍷🍸🍹🍺🍻🍴🔪🌏🗾🌋🗻🏠🏡🏢🏣🏥🏦🏨🏩🏪🏫🏬🏭🏯🏰💒🗼🗽🌁🌃🌄🌅🌆🌇"
    "🌉🎠🎡🎢💈🎪🚃🚄🚅🚇🚉🚌🚑🚒🚓🚕🚗🚙🚚🚲🚏🚨🚥🚧🚤🚢💺🚀🕛🕐🕑🕒🕓🕔🕕🕖"
    "🕗🕘🕙🕚🌑🌓🌔🌕🌙🌛🌟🌠🌌🌀🌈🌂🔥💧🌊🎃🎄🎆🎇🎈🎉🎊🎋🎍🎎🎏🎐🎑🎀🎁🎫🏆"
    "🏀🏈🎾🎳🎣🎽🎿🎯🔫🎱🔮🎮🎰🎲🃏🀄🎴🎭🎨👓👔👕👖👗👘👙👚👛👜👝🎒👞👟👠👡👢"
    "👑👒🎩🎓💄💍💎🔊📢📣🔔🎼🎵🎶🎤🎧📻🎷🎸🎹🎺🎻📱📲📞📟📠🔋🔌💻💽💾💿📀🎥🎬"
    "📺📷📹📼🔍🔎💡🔦🏮📔📕📖📗📘📙📚📓📒📃📜📄📰📑🔖💰💴💵💸💳💹📧📨📩📤📥📦"
    "📫📪📮📝💼📁📂📅📆📇📈📉📊📋📌📍📎📏📐🔒🔓🔏🔐🔑🔨💣🔧🔩🔗📡💉💊🚪🚽🚬🗿"
    "🏧🚹🚺🚻🚼🚾🚫🚭🔞🔃🔙🔚🔛🔜🔝🔯🔼🔽🎦📶📳📴💱💲🔱📛🔰🔟🔠🔡🔢🔣🔤🆎🆑🆒"
    "🆓🆔🆕🆖🆗🆘🆙🆚🈁🈶🈯🉐🈹🈚🈲🉑🈸🈴🈳🈺🈵🔴🔵🔶🔷🔸🔹🔺🔻💠🔘🔳🔲🏁🚩🎌"
)


def format_job_ids(ids: Iterable[int]) -> str:
    """Such as "1-3,7". An `IdSet` cannot hold job ids, which may exceed 32 bits."""
    runs: list[list[int]] = []
    for job_id in sorted(set(ids)):
        if runs and runs[-1][1] == job_id - 1:
            runs[-1][1] = job_id
        else:
            runs.append([job_id, job_id])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def format_f58(job_id: int) -> str:
    """The form in which Flux's commands print an id."""
    digits = ""
    while job_id or not digits:
        job_id, digit = divmod(job_id, len(_F58_DIGITS))
        digits = _F58_DIGITS[digit] + digits
    return f"ƒ{digits}"


def _format_words(job_id: int) -> str:
    import mnemonicode

    return str(mnemonicode.mnformat(job_id.to_bytes(8, "little")))


def _format_emoji(job_id: int) -> str:
    rest, digit = divmod(job_id, len(_EMOJI_DIGITS))
    return (_format_emoji(rest) if rest else "") + _EMOJI_DIGITS[digit]


ID_FORMS: dict[str, Callable[[int], str]] = {
    "dec": str,
    "f58": format_f58,
    "f58plain": lambda job_id: f"f{format_f58(job_id)[1:]}",
    "hex": hex,
    "dothex": lambda job_id: job_id.to_bytes(8).hex(".", 2),
    "kvs": lambda job_id: f"job.{job_id.to_bytes(8).hex('.', 2)}",
    "words": _format_words,
    "emoji": _format_emoji,
}


def parse_job_id(text: str) -> int:
    try:
        if len(text) <= _MAX_CHARS and 0 <= (number := _decode(text.strip())) <= MAX_ID:
            return number
    except ValueError:
        pass
    raise InputError(f"{quote(text)} is not a job's id: write it as 12, or as Flux's ƒD")


def parse_job_ids(words: Iterable[str]) -> list[int]:
    """Ids and decimal ranges such as 1-500, apart by commas or spaces. They come back sorted."""
    ranges = []
    for item in (item for word in words for item in word.replace(",", " ").split() or [word]):
        try:
            span = re.fullmatch("([0-9]+)-([0-9]+)", item)
            first, last = map(parse_job_id, span.groups() if span else [item, item])
        except InputError:
            first, last = 1, 0
        if first > last:
            raise InputError(
                f"{quote(item)} is neither a job's id, such as 12, nor a range of them"
            )
        ranges.append((first, last))
    if sum(last - first + 1 for first, last in ranges) > MAX_NAMED:
        raise InputError(f"that is over {MAX_NAMED} jobs: name fewer")
    return sorted({job_id for first, last in ranges for job_id in range(first, last + 1)})


def _decode(text: str) -> int:
    """The tests come in RFC 19's order."""
    if re.fullmatch(r"[0-9a-fA-F]{4}(\.[0-9a-fA-F]{4}){3}", text):
        return int(text.replace(".", ""), 16)
    if "-" in text:
        import mnemonicode

        if len(data := mnemonicode.mnparse(text.lower())) != 8:
            raise ValueError("an id has six words")
        return int.from_bytes(data, "little")
    if text.startswith(("ƒ", "f")):
        return _positional(text[1:], _F58_DIGITS)
    if re.fullmatch("0[xX][0-9a-fA-F]+", text):
        return int(text, 16)
    return _positional(text, "0123456789" if text.isascii() else _EMOJI_DIGITS)


def _positional(text: str, digits: str) -> int:
    if not text:
        raise ValueError("there are no digits")
    number = 0
    for digit in text:
        number = number * len(digits) + digits.index(digit)
    return number
