"""Running the kernels of a plan in one call from Python, through Arrow's C data interface."""

from typing import Annotated

from turbine.native import memory
from turbine.native.cpp_objects import (
    IS_CPU,
    BatchClass,
    BatchFields,
    CppArray,
    CppBatch,
    CppBuffer,
    SharedPointer,
    Vector,
)
from turbine.native.driver import argument_of, buffer_size, run_rows
from turbine.native.job import OK, OUT_OF_MEMORY, TEXT_INPUT, TEXT_OUTPUT, VALUES, Argument, Job
from turbine.native.memory import int32s_at, words_at
from turbine.native.routines import inline, routine
from turbine.native.structs import Address, Struct, Words, embedded
from turbine.native.text.buffers import release
from turbine.native.text.columns import NARROW, VIEWS, WIDE, TextColumn

NEEDS_EXPORT = -1  # the status for a batch that cannot be read in place
_MOST_BORROWED_BUFFERS = 16  # of one column; only views can have more


class ArrowArray(Struct):
    """The struct of this name in Arrow's C data interface."""

    length: int = 0
    null_count: int = 0
    offset: int = 0
    n_buffers: int = 0
    n_children: int = 0
    buffers: Address = 0
    children: Address = 0
    dictionary: Address = 0
    release: Address = 0
    private_data: Address = 0


class BorrowedColumn(Struct):
    """Room to describe one column of a batch as exporting it would."""

    position: int = 0  # the column's index in the batch, or -1 if nothing reads it
    described: ArrowArray = embedded()
    buffers: Annotated[Words, _MOST_BORROWED_BUFFERS + 1] = embedded()


class Loan(Struct):
    """A batch that is read in place instead of being exported. The caller keeps it alive."""

    batch: Address = 0  # the `id` of a `pyarrow.RecordBatch`
    batch_class: BatchClass = embedded()
    columns: Address = 0  # an array of `BorrowedColumn`s
    column_count: int = 0
    children: Address = 0  # room for a pointer to each of their arrays


class ResultArray(Struct):
    """Where one array of the result comes from: a kernel's outputs, or a column of the batch."""

    data: Address = 0  # the `Argument` that holds the values
    validity: Address = 0  # the `Argument` that holds the bitmap, or 0 if there are no nulls
    column: int = 0  # the index of the batch's column to pass through, if `data` is 0


class Pipeline(Struct):
    """Jobs that run in turn on the batch in `batch_in`, and that leave a result in `result_out`.

    If no batch has been exported to `batch_in`, they run on that of the `loan`.
    """

    jobs: Address = 0  # an array of the addresses of the jobs
    job_count: int = 0
    results: Address = 0  # an array of `ResultArray`s
    result_count: int = 0
    returns_batch: bool = False  # whether the result is a record batch rather than one array
    release_result: Address = 0  # the C function that Arrow calls to free the result
    loan: Loan = embedded()
    batch_in: ArrowArray = embedded()
    result_out: ArrowArray = embedded()
    _owners: object = None


_BYTES_PER_ARRAY = ArrowArray.BYTES + 3 * 8  # its struct, and the pointers to its buffers


@inline
def _job_of(pipeline: Pipeline, index: int) -> Job:
    return Job.at(words_at(pipeline.jobs)[index])


@inline
def _column_of(pipeline: Pipeline, index: int) -> ArrowArray:
    return ArrowArray.at(words_at(pipeline.batch_in.children)[index])


@inline
def _size_of(vector: Vector) -> int:
    return (vector.end - vector.begin) // SharedPointer.BYTES


@inline
def _borrow_column(column: BorrowedColumn, source: CppArray) -> bool:
    """Describe an array without owning it, and return whether that was possible."""
    array, count = column.described, _size_of(source.buffers)
    if count > _MOST_BORROWED_BUFFERS:
        return False
    for index in range(count):
        buffer = SharedPointer.at(source.buffers.begin, index).target
        if buffer and not (CppBuffer.at(buffer).flags & IS_CPU):
            return False
        column.buffers[index] = CppBuffer.at(buffer).data if buffer else 0
    array.length, array.null_count, array.offset = source.length, source.null_count, source.offset
    # The count matters only for views, which are exported with one more buffer that nothing reads.
    array.n_buffers, array.buffers = count + 1, memory.address_of(column.buffers)
    return True


@inline
def batch_on_loan(loan: Loan) -> Address:
    """Return the address of the `CppBatch`, or 0 if the batch is not of the known class."""
    known = loan.batch_class
    if memory.load_word(loan.batch + known.type_offset) != known.python_type:
        return 0
    address = BatchFields.at(loan.batch + known.fields_offset).batch
    return address if CppBatch.at(address).vtable == known.vtable else 0


@inline
def _borrow(loan: Loan, batch: ArrowArray) -> bool:
    """Fill in `batch` from the batch on loan, and return whether that was possible."""
    source = CppBatch.at(batch_on_loan(loan))
    if not source.address:
        return False
    for index in range(loan.column_count):
        column = BorrowedColumn.at(loan.columns, index)
        if column.position < 0:
            continue
        if column.position >= _size_of(source.columns):
            return False
        array = CppArray.at(SharedPointer.at(source.columns.begin, column.position).target)
        if array.length != source.rows or not _borrow_column(column, array):
            return False
        words_at(loan.children)[index] = column.described.address
    batch.length, batch.children = source.rows, loan.children
    return True


@inline
def _describe_column(text: TextColumn, form: int, array: ArrowArray) -> None:
    """Fill in `text` so that it describes an Arrow array whose layout is `form`."""
    buffers = words_at(array.buffers)
    entry_size = 16 if form == VIEWS else 8 if form == WIDE else 4
    text.form, text.values = form, buffers[1] + entry_size * array.offset
    text.validity, text.first_bit = buffers[0] if array.null_count else 0, array.offset
    if form == VIEWS:  # the buffers of bytes follow the views, and then one of their sizes
        text.data, text.extra = array.buffers + 16, max(array.n_buffers - 4, 0)
    elif array.length:
        end = (
            words_at(text.values)[array.length]
            if form == WIDE
            else int32s_at(text.values)[array.length]
        )
        text.data, text.extra = buffers[2], buffers[2] + end


@inline
def _point_at_inputs(job: Job, pipeline: Pipeline, rows: int, texts: Address) -> None:
    """Point a job's inputs at the batch and at earlier jobs' outputs.

    `texts` is scratch space with room for a `TextColumn` for each input.
    """
    for index in range(job.inputs_end):
        argument, text = argument_of(job, index), TextColumn.at(texts, index)
        if argument.role == TEXT_INPUT:
            memory.fill(text.address, 0, TextColumn.BYTES)
            argument.data, text.rows = text.address, rows
            if argument.source:
                output = Argument.at(argument.source)
                text.form = WIDE if output.bits == 64 else NARROW
                text.values, text.data = output.data, output.text.buffer.data
                text.extra = text.data + output.text.buffer.size
            else:
                _describe_column(text, argument.form, _column_of(pipeline, argument.column))
        elif argument.source:
            argument.data = Argument.at(argument.source).data
        elif argument.role == VALUES and argument.column >= 0:
            column = _column_of(pipeline, argument.column)
            is_used = argument.buffer or column.null_count
            argument.data = words_at(column.buffers)[argument.buffer] if is_used else 0
            argument.offset = column.offset


@inline
def _allocate_outputs(job: Job, rows: int) -> bool:
    """Allocate one block for a job's outputs, and return whether there was memory for it.

    If the job already has a block, the first `rows` rows are moved from it, and it is freed.
    """
    size = 64
    for index in range(job.inputs_end, job.outputs_end):
        size += buffer_size(rows, argument_of(job, index).bits)
    block = memory.malloc(size)
    if block == 0:
        return False
    address = (block + 63) & -64
    for index in range(job.inputs_end, job.outputs_end):
        output = argument_of(job, index)
        if job.block:  # text has one more offset than it has rows
            memory.copy(address, output.data, ((rows + 1) * output.bits + 7) >> 3)
        output.data = address
        address += buffer_size(rows, output.bits)
    memory.free(job.block)
    job.block = block
    return True


@inline
def _hand_over(job: Job, owned: Words, count: int) -> int:
    """Add a job's allocations to the list of those that the result owns, and return its length."""
    owned[count], job.block = job.block, 0
    for index in range(job.inputs_end, job.outputs_end):
        buffer = argument_of(job, index).text.buffer
        if buffer.is_owned:
            if buffer.capacity > 2 * buffer.size + 4096:
                buffer.data = memory.realloc(buffer.data, buffer.size + 1) or buffer.data
            count += 1
            owned[count], buffer.is_owned = buffer.data, False
    return count + 1


@inline
def _start_array(array: ArrowArray, pipeline: Pipeline, rows: int, buffers: Address) -> None:
    """Fill in the struct of a result that has no nulls."""
    memory.fill(array.address, 0, ArrowArray.BYTES)
    array.length, array.release, array.buffers = rows, pipeline.release_result, buffers
    words_at(buffers)[0] = 0


@inline
def _export_results(pipeline: Pipeline, rows: int) -> bool:
    """Fill in `result_out`, and return whether there was memory for that.

    Its private data is a block. That starts with a list of the other allocations that it owns,
    ended by a zero. Then come a pointer to each array, the batch's own buffer, and the arrays.
    """
    most_owned, count, out = 1, pipeline.result_count, pipeline.result_out
    for index in range(pipeline.job_count):
        most_owned += 1 + _job_of(pipeline, index).outputs_end - _job_of(pipeline, index).inputs_end
    block = memory.malloc(8 * (most_owned + count + 1) + _BYTES_PER_ARRAY * count)
    if block == 0:
        return False
    owned_count, children = 0, block + 8 * most_owned
    for index in range(pipeline.job_count):
        if _job_of(pipeline, index).has_results:
            owned_count = _hand_over(_job_of(pipeline, index), words_at(block), owned_count)
    words_at(block)[owned_count] = 0
    for index in range(count):
        result = ResultArray.at(pipeline.results, index)
        struct = words_at(children)[index] = children + 8 * (count + 1) + _BYTES_PER_ARRAY * index
        if result.data == 0:  # the interface lets a child be moved out of its parent
            memory.copy(struct, _column_of(pipeline, result.column).address, ArrowArray.BYTES)
            _column_of(pipeline, result.column).release = 0
            continue
        array, output = (
            ArrowArray.at(struct) if pipeline.returns_batch else out,
            Argument.at(result.data),
        )
        buffers = struct + ArrowArray.BYTES
        _start_array(array, pipeline, rows, buffers)
        array.n_buffers = 3 if output.role == TEXT_OUTPUT else 2
        words_at(buffers)[1], words_at(buffers)[2] = output.data, output.text.buffer.data
        if result.validity:
            array.null_count = rows - Argument.at(result.validity).ones
            words_at(buffers)[0] = Argument.at(result.validity).data if array.null_count else 0
    if pipeline.returns_batch:
        _start_array(out, pipeline, rows, children + 8 * count)
        out.n_buffers, out.n_children, out.children = 1, count, children
    out.private_data = block
    return True


@routine
def run_pipeline(pipeline: Pipeline) -> int:
    """Run the jobs, export the result, release the batch, and return a status."""
    batch, status, most_inputs = pipeline.batch_in, OK, 0
    if not (batch.release or _borrow(pipeline.loan, batch)):
        return NEEDS_EXPORT
    for index in range(pipeline.job_count):
        most_inputs = max(most_inputs, _job_of(pipeline, index).inputs_end)
    rows, texts = batch.length, memory.stack(TextColumn.BYTES * most_inputs)
    for index in range(pipeline.job_count):
        job = _job_of(pipeline, index)
        _point_at_inputs(job, pipeline, rows, texts)
        status = run_rows(job, 0, rows) if _allocate_outputs(job, rows) else OUT_OF_MEMORY
        if status != OK:
            break
        if job.has_results and 4 * job.rows_kept < rows:  # a few rows must not pin a large block
            _allocate_outputs(job, job.rows_kept)
        rows = job.rows_kept
    if status == OK and pipeline.result_count and not _export_results(pipeline, rows):
        status = OUT_OF_MEMORY
    if batch.release:
        memory.call_procedure(batch.release, batch.address)
    for index in range(pipeline.job_count):
        job = _job_of(pipeline, index)
        memory.free(job.block)
        job.block = job.rows_done = 0
        if not job.has_buffers:
            continue
        for number in range(job.inputs_end, job.outputs_end):
            buffer = argument_of(job, number).text.buffer
            buffer.expected = buffer.size + buffer.size // 8  # the next batch will be much the same
            release(buffer)
    return status


@routine
def release_result(array: ArrowArray) -> None:
    """Free a result, when Arrow has finished with it."""
    for index in range(array.n_children):
        child = ArrowArray.at(words_at(array.children)[index])
        if child.release:
            memory.call_procedure(child.release, child.address)
    array.release, block, index = 0, array.private_data, 0
    while block and words_at(block)[index]:
        memory.free(words_at(block)[index])
        index += 1
    memory.free(block)
