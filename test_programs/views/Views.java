package shop;

import java.time.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;

/** Holds one of everything that has a view, moves it all with a collection, prints it, and waits. */
public class Views {
    enum Colour { RED, GREEN }
    static class Buyer { String name = "Ada"; Buyer friend = this; }
    static class Order { int id; boolean paid; double total; Buyer buyer; }
    static class Basket extends ArrayList<String> { int size = -1; }
    static class Shelf { int width = 1; void stand(Views views) throws Exception { views.hold(views.orders.get(0), Config.limits); } }
    static class Rack extends Shelf { int width = 2; }
    static class Due implements Delayed {
        public long getDelay(TimeUnit unit) { return 1; }
        public int compareTo(Delayed other) { return 0; }
        public String toString() { return "shop.Views$Due {}"; }
    }
    static class Late { static int value = Integer.parseInt("7"); }
    static class Defaults {
        static byte level = -3;
        static float rate = 0.1f;
        static double precise = rate;
        static Integer zero = 0;
        static AtomicReference<String> vacant = new AtomicReference<>();
        static char mark = 'z';
        static Map<Object, String> odd = new LinkedHashMap<>();
        static {
            for (Object key : new Object[] {'1', "1", 1, 1.5, true, null, "RED", Colour.RED}) {
                odd.put(key, key == null ? "none" : key.getClass().getSimpleName());
            }
        }
    }

    static class Config extends Defaults {
        static long count = 1L << 40;
        static Map<String, Integer> limits = new LinkedHashMap<>();
    }

    static final Map<String, Object> all = new LinkedHashMap<>();
    static List<Object> many = new ArrayList<>(10_000_000), few = new ArrayList<>(Collections.nCopies(10, null));
    static Map<Object, Object> wide = new HashMap<>();
    static Map<Object, Object> sorted = new TreeMap<>(), shared = new ConcurrentHashMap<>();
    static Map<String, String> environment = System.getenv();
    static Class<?> late = Late.class;
    List<Order> orders = new ArrayList<>();

    static void fill() throws Exception {
        List<Integer> numbers = new ArrayList<>();
        Map<String, Integer> words = new LinkedHashMap<>();
        for (int n = 0; n < 40; n++) {
            numbers.add(n * 37 - 100);
            words.put("w" + n * 37, n);
        }
        // These keys have one hash, so their bucket becomes a tree.
        Map<String, Integer> colliding = new LinkedHashMap<>();
        for (int n = 0; n < 32; n++) {
            colliding.put(Integer.toBinaryString(n + 32).replace("0", "Aa").replace("1", "BB"), n);
        }
        for (Class<?> kind : new Class<?>[] {
            ArrayList.class, LinkedList.class, Vector.class, ArrayDeque.class, PriorityQueue.class, HashSet.class,
            LinkedHashSet.class, TreeSet.class, CopyOnWriteArrayList.class, CopyOnWriteArraySet.class,
            ConcurrentLinkedQueue.class, ConcurrentLinkedDeque.class, LinkedBlockingQueue.class,
            LinkedBlockingDeque.class, ConcurrentSkipListSet.class, PriorityBlockingQueue.class,
            LinkedTransferQueue.class,
        }) {
            Collection<?> items = (Collection<?>) kind.getConstructor(Collection.class).newInstance(numbers);
            items.remove(-100);
            items.remove(11);
            all.put(kind.getSimpleName(), items);
            all.put("empty " + kind.getSimpleName(), kind.getConstructor().newInstance());
        }
        for (Class<?> kind : new Class<?>[] {
            HashMap.class, LinkedHashMap.class, TreeMap.class, Hashtable.class, ConcurrentHashMap.class,
            ConcurrentSkipListMap.class, IdentityHashMap.class, WeakHashMap.class,
        }) {
            Map<?, ?> map = (Map<?, ?>) kind.getConstructor(Map.class).newInstance(words);
            map.remove("w74");
            all.put(kind.getSimpleName(), map);
            all.put("colliding " + kind.getSimpleName(), kind.getConstructor(Map.class).newInstance(colliding));
            all.put("empty " + kind.getSimpleName(), kind.getConstructor().newInstance());
        }
        Queue<Integer> ring = new ArrayDeque<>(numbers.subList(0, 6));
        Queue<Integer> bounded = new ArrayBlockingQueue<>(7, false, ring);
        for (int turn = 0; turn < 5; turn++) {
            ring.add(ring.remove());
            bounded.add(bounded.remove());
        }
        all.put("ring", ring);
        all.put("bounded", bounded);
        Basket basket = new Basket();
        basket.add("tea");
        basket.add(null);
        all.put("subclass", basket);
        Set<String> keys = ConcurrentHashMap.newKeySet();
        keys.addAll(words.keySet());
        all.put("key set", keys);
        all.put("wrappers", Arrays.asList(
            Collections.unmodifiableList(numbers), Collections.synchronizedMap(words), Collections.emptyList(),
            Collections.unmodifiableMap(words), Collections.synchronizedSet(keys), Collections.emptyMap(),
            Collections.singleton(1), Collections.singletonList("a"), Collections.singletonMap("k", 2)));
        all.put("boxes", Arrays.<Object>asList(1, 2L, (short) -3, (byte) 4, 1.5, 2.5f, true, Colour.GREEN));
        all.put("classes", Arrays.<Object>asList(String.class, int.class, void.class));
        all.put("builder", new StringBuilder("tea and more").delete(3, 12));
        all.put("wide builder", new StringBuffer("gr\u00f6\u00dfe \u65e5\u672c"));
        all.put("optional", Arrays.asList(Optional.of("tea"), Optional.empty()));
        all.put("atomics", Arrays.asList(
            new AtomicInteger(5), new AtomicLong(-6), new AtomicBoolean(true), new AtomicReference<>("r")));
        all.put("numbers", Arrays.asList(
            new java.math.BigInteger("-123456789012345678901234567890"), new java.math.BigDecimal("12.50"),
            new java.math.BigDecimal("123456789012345678901234.5")));
        fillMore(numbers, words);
        all.put("keys of the weak maps", Arrays.asList(words.keySet(), colliding.keySet()));
        if (!System.getProperty("java.version").startsWith("1.")) {
            for (int count : new int[] {0, 1, 2, 5}) {
                List<Integer> some = numbers.subList(0, count);
                Map<Integer, String> map = new HashMap<>();
                some.forEach(n -> map.put(n, "n" + n));
                all.put("List.of " + count, List.class.getMethod("copyOf", Collection.class).invoke(null, some));
                all.put("part of List.of " + count, ((List<?>) all.get("List.of " + count)).subList(count / 2, count));
                all.put("Set.of " + count, Set.class.getMethod("copyOf", Collection.class).invoke(null, some));
                all.put("Map.of " + count, Map.class.getMethod("copyOf", Map.class).invoke(null, map));
            }
        }
    }

    static void fillMore(List<Integer> numbers, Map<String, Integer> words) throws Exception {
        Map<Colour, String> colours = new EnumMap<>(Colour.class);
        colours.put(Colour.GREEN, null);
        all.put("enums", Arrays.asList(
            colours, new EnumMap<>(Collections.singletonMap(Colour.RED, 1)), EnumSet.of(Colour.GREEN),
            EnumSet.noneOf(Colour.class), EnumSet.range(Character.UnicodeScript.OGHAM, Character.UnicodeScript.MIAO)));
        Map<String, Integer> nameless = Collections.singletonMap(null, 1);
        all.put("null keys", Arrays.asList(new IdentityHashMap<>(nameless), new WeakHashMap<>(nameless)));
        Map<Object, Integer> forgetful = new WeakHashMap<>(words);
        forgetful.put(new Object(), -1);
        all.put("collected key", forgetful);
        for (Map<?, ?> map : Arrays.asList(
            words, new HashMap<>(words), new TreeMap<>(words), new ConcurrentHashMap<>(words), new Hashtable<>(words), colours,
            new IdentityHashMap<>(words), new WeakHashMap<>(words), new ConcurrentSkipListMap<>(words),
            Collections.unmodifiableMap(words)
        )) {
            all.put("sides of " + map.getClass().getSimpleName(), Arrays.asList(map.keySet(), map.values(), map.entrySet()));
        }
        List<Integer> hundreds = new ArrayList<>();
        while (hundreds.size() < 300) hundreds.add(hundreds.size());
        for (List<?> list : Arrays.asList(
            hundreds, new LinkedList<>(hundreds), new Vector<>(numbers), new CopyOnWriteArrayList<>(numbers), Arrays.asList(1, 2, 3, 4)
        )) {
            all.put("part of " + list.getClass().getName(), list.subList(1, 3));
            for (java.lang.reflect.Method method : List.class.getMethods()) {
                boolean isReversal = method.getName().equals("reversed") && !(list instanceof CopyOnWriteArrayList);
                if (isReversal) all.put("reversed " + list.getClass().getName(), method.invoke(list));
            }
        }
        all.put("more wrappers", Arrays.asList(
            numbers.subList(3, 9), numbers.subList(3, 9).subList(1, 3), Collections.nCopies(3, "x"),
            Collections.checkedList(numbers, Integer.class), Collections.checkedMap(words, String.class, Integer.class),
            Collections.asLifoQueue(new ArrayDeque<>(numbers)), new DelayQueue<>(Collections.singleton(new Due()))));
        LongAdder adder = new LongAdder();
        adder.add(-7);
        all.put("more atomics", Arrays.asList(
            adder, new AtomicIntegerArray(new int[] {1, -2}), new AtomicLongArray(1), new AtomicReferenceArray<>(2)));
        all.put("ids", Arrays.asList(UUID.randomUUID(), new UUID(-1, 1)));
        LocalDateTime noon = LocalDateTime.of(2024, 2, 29, 12, 0);
        all.put("times", Arrays.<Object>asList(
            Instant.now(), Instant.EPOCH, Instant.MIN, Instant.MAX, Instant.ofEpochSecond(-1, 1000), noon,
            LocalDate.of(-5, 1, 2), LocalDate.MAX, LocalTime.of(1, 2, 3), LocalTime.of(1, 2, 0, 120_000_000),
            noon.atOffset(ZoneOffset.ofHoursMinutes(-3, -30)), noon.atZone(ZoneOffset.UTC), ZoneId.of("UTC"),
            noon.atZone(ZoneId.of("GMT+2")), LocalTime.MAX.atOffset(ZoneOffset.UTC), new Date(1_700_000_000_123L),
            Duration.ZERO, Duration.ofMinutes(61), Duration.ofMillis(-500), Duration.ofMillis(-3_723_450),
            Duration.ofSeconds(10), Duration.ofNanos(1), Period.ZERO, Period.of(1, 0, -3)));
    }

    static String text(Object value) {
        if (value == null) return "null";
        if (value instanceof CharSequence) return "\"" + value + "\"";
        if (value instanceof Date) return ((Date) value).toInstant().toString();
        if (value instanceof Optional) return ((Optional<?>) value).map(Views::text).orElse("empty");
        if (value instanceof AtomicReference) return text(((AtomicReference<?>) value).get());
        List<String> parts = new ArrayList<>();
        if (value instanceof Set && ((Set<?>) value).stream().anyMatch(Map.Entry.class::isInstance)) {
            for (Object item : (Collection<?>) value) {
                parts.add(text(((Map.Entry<?, ?>) item).getKey()) + ": " + text(((Map.Entry<?, ?>) item).getValue()));
            }
            return "{" + String.join(", ", parts) + "}";
        } else if (value instanceof Map) {
            for (Map.Entry<?, ?> entry : ((Map<?, ?>) value).entrySet()) {
                parts.add(text(entry.getKey()) + ": " + text(entry.getValue()));
            }
        } else if (value instanceof Collection) {
            for (Object item : (Collection<?>) value) parts.add(text(item));
        } else {
            return String.valueOf(value);
        }
        // Set.of and Map.of choose an order anew in each run.
        if (value.getClass().getName().contains("Immutable") && !(value instanceof List)) Collections.sort(parts);
        return value instanceof Map ? "{" + String.join(", ", parts) + "}" : parts.toString();
    }

    static native void handles(Order order, String text, int[] numbers);

    void hold(Order order, Map<String, Integer> stock) throws Exception {
        Integer boxed = 7, absent = null;
        System.gc();
        java.io.PrintStream out = new java.io.PrintStream(System.out, true, "UTF-8");
        all.forEach((name, value) -> out.println("view\t" + name + "\t" + text(value)));
        outer(order);
    }

    native void outer(Order order);

    void callBack(Order order) {
        System.gc();
        handles(order, "tea", new int[] {1, 2, 3});
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]);
        fill();
        while (many.size() < 10_000_000) many.add(null);
        many.set(5, 55);
        few.set(5, 55);
        for (int n = 0; n < 60_000; n++) {
            wide.put("key" + n, n);
            wide.put(n, n);
            shared.put(-1L - n, n);
            sorted.put("key" + n, n);
        }
        wide.put(UUID.fromString("123e4567-e89b-12d3-a456-426614174000"), -1);
        Config.limits.put("tea", 3);
        Config.limits.put("jam", 0);
        Views views = new Views();
        for (int id = 7; id <= 8; id++) {
            Order order = new Order();
            order.id = id;
            order.paid = id == 8;
            order.total = 2.5;
            order.buyer = order.paid ? new Buyer() : null;
            views.orders.add(order);
        }
        new Rack().stand(views);
    }
}
