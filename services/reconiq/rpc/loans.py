"""What a series borrows, to and from its message."""

from reconiq.borrowed import Borrowed, InsertRecord, LentDiameter, LentResolution, PairRecord
from reconiq.errors import InvalidInput
from reconiq.report import Curve, Measure
from reconiq.v1 import report_pb2
from reconiq.v1 import volume_pb2 as pb


def borrowed_to_proto(borrowed: Borrowed) -> pb.Borrowed:
    resolution, diameter = borrowed.resolution, borrowed.diameter
    message = pb.Borrowed(transfer_source=borrowed.transfer_source)
    if resolution:
        mtf, f50 = _curve_to_proto(resolution.mtf), _measure_to_proto(resolution.f50_per_mm)
        message.resolution.CopyFrom(pb.LentResolution(mtf=mtf, f50_per_mm=f50, source=resolution.source))
    if diameter:
        size = _measure_to_proto(diameter.diameter_mm)
        message.diameter.CopyFrom(pb.LentDiameter(diameter_mm=size, source=diameter.source))
    for pair in borrowed.transfer:
        message.transfer.add(
            faint_mtf=_curve_to_proto(pair.faint_mtf),
            nps=_curve_to_proto(pair.nps),
            contrast_kept=_measure_to_proto(pair.contrast_kept),
            twin_nps=_curve_to_proto(pair.twin_nps),
        )
    for insert in borrowed.inserts:
        message.inserts.add(
            faint_mtf=_curve_to_proto(insert.faint_mtf),
            nps=_curve_to_proto(insert.nps),
            f50_per_mm=_measure_to_proto(insert.f50_per_mm),
        )
    return message


def borrowed_from_proto(message: pb.Borrowed) -> Borrowed:
    resolution = diameter = None
    if message.HasField("resolution"):
        lent = message.resolution
        resolution = LentResolution(_curve(lent.mtf), _measure(lent.f50_per_mm), lent.source)
    if message.HasField("diameter"):
        diameter = LentDiameter(_measure(message.diameter.diameter_mm), message.diameter.source)
    transfer = [
        PairRecord(
            _curve(pair.faint_mtf), _curve(pair.nps), _measure(pair.contrast_kept), _curve(pair.twin_nps)
        )
        for pair in message.transfer
    ]
    inserts = [
        InsertRecord(_curve(insert.faint_mtf), _curve(insert.nps), _measure(insert.f50_per_mm))
        for insert in message.inserts
    ]
    return Borrowed(
        resolution, diameter, transfer, message.transfer_source or Borrowed.transfer_source, inserts
    )


def _curve_to_proto(curve: Curve) -> report_pb2.Curve:
    return report_pb2.Curve(x=curve.x, y=curve.y)


def _measure_to_proto(measure: Measure) -> report_pb2.Measure:
    return report_pb2.Measure(**vars(measure))


def _curve(message: report_pb2.Curve) -> Curve:
    return Curve(list(message.x), list(message.y))


def _measure(message: report_pb2.Measure) -> Measure:
    try:
        return Measure(message.value, message.low, message.high)
    except ValueError:
        raise InvalidInput("a borrowed value must be finite, and lie inside its interval") from None
