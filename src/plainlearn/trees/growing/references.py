"""``by_reference``, which changes no result and only shortens compiling.

Numba hands a named tuple to a function one number at a time, and each array in it is seven
numbers. The search passes twenty arrays through twenty steps, so it passes their address instead.
Once the steps are inlined, the compiler removes the address again.
"""

from typing import Any

import numba
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """The address of a named tuple. Its fields are read as the tuple's own are."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _Address(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager[kind.target].get_value_type().as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return kind.target[kind.target.fields.index(name)]


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name)))


@intrinsic
def _address_of(_: Any, fields: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return Reference(fields)(fields), generate


# Only for kernels that borrow their arrays, and valid until the kernel that made it returns.
by_reference: Any = (lambda fields: fields) if numba.config.DISABLE_JIT else _address_of
