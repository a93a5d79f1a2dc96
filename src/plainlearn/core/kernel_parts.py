"""Kernels that only other kernels call are compiled only as far as their callers need.

Numba would optimise each of them and turn it into instructions, then throw those away and do
both again inside the caller. That is a quarter of the time that a tree takes to compile.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes


class PartCompiler(Compiler):
    """Stops at LLVM's intermediate code."""

    def define_pipelines(self) -> Any:
        """Parts are plain loops, so we do not search them for closures and array expressions."""
        [pipeline] = super().define_pipelines()
        needless = InlineClosureLikes, NopythonRewrites
        pipeline.passes = [entry for entry in pipeline.passes if entry[0] not in needless]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        context = self.state.targetctx
        self.state.library = _Unfinished(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        part = super().compile_extra(function)
        handle = list[None]().clear  # Numba files each part under a built-in function of its own
        context.insert_user_function(handle, part.fndesc, [part.library])
        return part._replace(entry_point=handle)


class _Unfinished(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
