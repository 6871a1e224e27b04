"""What a version takes and gives, as the protocol and as Triton describe it."""

from linserve.api.v2 import schemas
from linserve.api.v2.tensors import label_datatype
from linserve.readers.limits import MAX_ROWS
from linserve.registry.store import Stored


def metadata(stored: Stored, numbers: list[int]) -> schemas.ModelMetadata:
    """The tensors that a version takes and gives. `numbers` are all its model's versions."""
    layout, classes = stored.artifact.layout, stored.artifact.model.classes
    sizes = stored.artifact.model.encoder.vector_sizes
    inputs = [
        schemas.TensorMetadata(
            name=c.name,
            datatype="FP64" if c.type in ("number", "vector") else "BYTES",
            shape=[-1, sizes.get(c.name, 1)],
        )
        for c in layout.columns
        if c.type != "ignored"
    ]
    if not sizes and all(
        (t.name, t.datatype) == (f"x{index}", "FP64") for index, t in enumerate(inputs)
    ):
        inputs = [schemas.TensorMetadata(name="input", datatype="FP64", shape=[-1, len(inputs)])]
    return schemas.ModelMetadata(
        name=stored.identity.model,
        versions=list(map(str, numbers)),
        inputs=inputs,
        outputs=[
            schemas.TensorMetadata(name="predict", datatype=label_datatype(classes), shape=[-1, 1]),
            schemas.TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(classes)]),
            schemas.TensorMetadata(name="ids", datatype="BYTES", shape=[-1, 1]),
        ][: 3 if stored.log else 2],
    )


def configuration(stored: Stored) -> schemas.ModelConfiguration:
    described = metadata(stored, [])

    def configured(tensor: schemas.TensorMetadata) -> schemas.TensorConfiguration:
        data_type = f"TYPE_{tensor.datatype.replace('BYTES', 'STRING')}"
        return schemas.TensorConfiguration(
            name=tensor.name, data_type=data_type, dims=tensor.shape[1:]
        )

    return schemas.ModelConfiguration(
        name=described.name,
        max_batch_size=MAX_ROWS,
        input=list(map(configured, described.inputs)),
        output=list(map(configured, described.outputs)),
    )
