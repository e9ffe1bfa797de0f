"""What is known of each major release on x86-64, named as a contract descriptor names things.

The structures are in dotnet/runtime, src/coreclr/vm. A descriptor overrides these numbers. "!" is a size.
None is taken on trust: docs/clr.md says how each is proven on the target.
"""

from __future__ import annotations

from typing import NamedTuple


class Release(NamedTuple):
    offsets: dict[str, int]
    dac_globals: dict[str, int]
    """Indexes in g_dacTable (inc/dacvars.h), around which to search."""
    frame_kinds: tuple[str, ...]
    """In the order of their vtables in g_dacTable (inc/vptr_list.h), or from 10 on of their identifiers."""
    vtables_after_frames: int | None
    """At the end of g_dacTable. It only breaks a tie: the threads' Frames tell where their vtables are."""
    gc_info_version: int


def _offsets(**types: dict[str, int]) -> dict[str, int]:
    return {f"{name}.{field}": offset for name, fields in types.items() for field, offset in fields.items()}


_COMMON = _offsets(
    RangeSectionFragment={"Next": 0, "RangeBegin": 8, "RangeEndOpen": 16, "RangeSection": 24},
    RangeSection={"RangeBegin": 0, "Flags": 16, "R2RModule": 32, "HeapList": 40},
    CodeHeapListNode={"StartAddress": 16, "EndAddress": 24, "MapBase": 32, "HeaderMap": 40},
    RealCodeHeader={"DebugInfo": 0, "GCInfo": 16, "MethodDesc": 24, "NumUnwindInfos": 32, "UnwindInfos": 36},
    PatchpointInfo={"!": 32, "LocalCount": 8},
    ReadyToRunInfo={"ReadyToRunHeader": 16, "CompositeInfo": 40, "EntryPointToMethodDescMap": 432},
    HashMap={"Buckets": 16},
    MethodDesc={"Flags3AndTokenRemainder": 0, "ChunkIndex": 2, "Flags": 6},
    MethodDescChunk={"!": 24, "MethodTable": 0, "FlagsAndTokenRange": 18},
    InstantiatedMethodDesc={"PerInstInfo": 24, "NumGenericArgs": 34},
    StoredSigMethodDesc={"ExtendedFlags": 28},
    DynamicMethodDesc={"MethodName": 32},
    MethodTable={
        "MTFlags": 0,
        "BaseSize": 4,
        "MTFlags2": 8,
        "NumVirtuals": 12,
        "ParentMethodTable": 16,
        "Module": 24,
        "EEClassOrCanonMT": 40,
        "PerInstInfo": 48,
    },
    GenericsDictInfo={"NumDicts": 4, "NumTypeArgs": 6},
    ParamTypeDesc={"TypeArg": 16},
    EEClass={"MethodTable": 16, "FieldDescList": 24, "InternalCorElementType": 48},
    Module={"TypeRefToMethodTableMap": 8},
    ModuleLookupMap={"Next": 0, "TableData": 8, "Count": 16, "SupportedFlagsMask": 24},
    EETypeHashTable={"Buckets": 16, "VolatileEntryValue": 0, "VolatileEntryNextEntry": 8},
    DynamicMetadata={"Data": 4},
    CGrowableSymbolStream={"Buffer": 8, "Size": 16},
    PEAssembly={"PEImage": 8, "MDImportIsRW": 16, "MDImport": 24},
    PEImage={"Path": 16, "LoadedImageLayout": 120},
    PEImageLayout={"Base": 8, "Size": 16, "Flags": 20},
    ThreadStore={"FirstThreadLink": 160},
    Thread={
        "State": 0,
        "PreemptiveGCDisabled": 4,
        "Frame": 8,
        "LinkNext": 112,
        "CachedStackBase": 120,
        "OSId": 296,
        "GCHandle": 304,
        "LastThrownObject": 336,
        "ExceptionTracker": 352,
    },
    ExceptionInfo={"PreviousNestedInfo": 0, "ThrownObject": 8, "ScannedRange": 128},
    String={"m_StringLength": 8, "m_FirstChar": 12},
    Array={"!": 16, "m_NumComponents": 8},
    Frame={"Next": 8},
    InlinedCallFrame={"CallSiteSP": 24, "CallerReturnAddress": 32, "CalleeSavedFP": 40},
    FramedMethodFrame={"TransitionBlockPtr": 16},
    TransitionBlock={"!": 104, "CalleeSavedRegisters": 48, "ReturnAddress": 96},
    FaultingExceptionFrame={"TargetContext": 32},
    SoftwareExceptionFrame={"TargetContext": 288},
    ResumableFrame={"TargetContextPtr": 16},
    HijackFrame={"ReturnAddress": 16, "HijackArgsPtr": 32},
    HijackArgs={"!": 72, "CalleeSavedRegisters": 16},
    FuncEvalFrame={"DebuggerEvalPtr": 24},
    DebuggerEval={"TargetContext": 0},
    HelperMethodFrame={"CapturedFP": 104},
)

_DEBUGGER_FRAMES = ("DebuggerClassInitMarkFrame", "DebuggerExitFrame", "DebuggerU2MCatchHandlerFrame")
_STUB_FRAMES = ("StubDispatchFrame", "CallCountingHelperFrame", "ExternalMethodFrame", "DynamicHelperFrame")
_VTABLES_UP_TO_INLINED_CALL = (
    "DebuggerClassInitMarkFrame",
    "DebuggerSecurityCodeMarkFrame",
    "DebuggerExitFrame",
    "DebuggerU2MCatchHandlerFrame",
    "FaultingExceptionFrame",
    "FuncEvalFrame",
    *(f"HelperMethodFrame{variant}" for variant in ("", "_1OBJ", "_2OBJ", "_3OBJ", "_PROTECTOBJ")),
    "HijackFrame",
    "InlinedCallFrame",
)
_LAST_VTABLES = (
    "PInvokeCalliFrame",
    "PrestubMethodFrame",
    "ProtectByRefsFrame",
    "ProtectValueClassFrame",
    "ResumableFrame",
    "RedirectedThreadFrame",
    *_STUB_FRAMES,
    "ExceptionFilterFrame",
)

RELEASES = {
    8: Release(
        _COMMON
        | _offsets(
            InstantiatedMethodDesc={"PerInstInfo": 16, "NumGenericArgs": 26},
            StoredSigMethodDesc={"ExtendedFlags": 20},
            DynamicMethodDesc={"MethodName": 24},
            ParamTypeDesc={"TypeArg": 8},
            Module={
                "PEAssembly": 272,
                "Flags": 280,
                "GrowableSymbolStream": 744,
                "TypeDefToMethodTableMap": 752,
                "AvailableTypeParams": 968,
                "ReadyToRunInfo": 1152,
            },
            Thread={
                "LinkNext": 224,
                "CachedStackBase": 240,
                "OSId": 416,
                "GCHandle": 424,
                "LastThrownObject": 456,
                "ExceptionTracker": 472,
            },
            ExceptionInfo={
                "PreviousNestedInfo": 8,
                "ScannedRange": 24,
                "ThrownObject": 64,
                "EstablisherFrames": 336,
            },
            InlinedCallFrame={"CallSiteSP": 32, "CallerReturnAddress": 40, "CalleeSavedFP": 48},
        ),
        {"ExecutionManagerCodeRangeMapAddress": 0, "ThreadStore": 16},
        (*_VTABLES_UP_TO_INLINED_CALL, "MulticastFrame", *_LAST_VTABLES),
        vtables_after_frames=9,
        gc_info_version=2,
    ),
    9: Release(
        _COMMON
        | _offsets(
            Module={
                "PEAssembly": 280,
                "Flags": 296,
                "GrowableSymbolStream": 616,
                "TypeDefToMethodTableMap": 624,
                "AvailableTypeParams": 808,
                "ReadyToRunInfo": 984,
                "DynamicMetadata": 1120,
            }
        ),
        {"ExecutionManagerCodeRangeMapAddress": 0, "ThreadStore": 16},
        (*_VTABLES_UP_TO_INLINED_CALL, *_LAST_VTABLES),
        vtables_after_frames=9,
        gc_info_version=3,
    ),
    10: Release(
        _COMMON
        | _offsets(
            ExceptionInfo={"HandlerFrames": 528},
            PatchpointInfo={"!": 40, "LocalCount": 16},
            ReadyToRunInfo={"EntryPointToMethodDescMap": 360},
            Module={
                "PEAssembly": 216,
                "Flags": 232,
                "GrowableSymbolStream": 408,
                "TypeDefToMethodTableMap": 416,
                "AvailableTypeParams": 600,
                "ReadyToRunInfo": 704,
                "DynamicMetadata": 840,
            },
            PEImage={"LoadedImageLayout": 128},
            ThreadStore={"FirstThreadLink": 88},
            HijackArgs={"!": 80, "CalleeSavedRegisters": 24},
        ),
        {"ExecutionManagerCodeRangeMapAddress": 0, "ThreadStore": 15},
        (
            "InlinedCallFrame",
            "ResumableFrame",
            "RedirectedThreadFrame",
            "FaultingExceptionFrame",
            "SoftwareExceptionFrame",
            "FuncEvalFrame",
            "PInvokeCalliFrame",
            "HijackFrame",
            "PrestubMethodFrame",
            "CallCountingHelperFrame",
            "StubDispatchFrame",
            "ExternalMethodFrame",
            "DynamicHelperFrame",
            "ProtectValueClassFrame",
            *_DEBUGGER_FRAMES,
            "ExceptionFilterFrame",
        ),
        vtables_after_frames=None,
        gc_info_version=4,
    ),
}
