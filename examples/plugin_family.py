"""A family of language models as a plugin: a Llama that turns neighbours, in a part of each head.

sfumato generate FOLDER --plugin examples/plugin_family.py --prompt "Hello"
"""

import sfumato


class HalfTurning(sfumato.Decoder):
    name = "half_turning"
    HAS_PARTIAL_ROTATION = True

    def is_interleaved(self) -> bool:
        return True
