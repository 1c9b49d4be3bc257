"""A Griffe extension for the API reference.

Where a docstring lists several parameters on one line, Griffe gives them all the type and the
default of the first. This takes each one's own from the signature, which `with_parameters` builds
as a dataclass does.
"""

import griffe


class GroupedParameters(griffe.Extension):
    def on_class_instance(self, *, cls, **_):
        for decorator in cls.decorators:
            if decorator.callable_path.endswith("with_parameters"):
                decorator.value = griffe.ExprName("dataclasses.dataclass")

    def on_object(self, *, obj, **_):
        if not (obj.docstring and (obj.is_class or obj.is_function)):
            return
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                for entry in section.value:
                    own = obj.parameters[entry.name]
                    entry.value = own.default
                    if not isinstance(entry.annotation, str):
                        entry.annotation = own.annotation
