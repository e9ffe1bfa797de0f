/** The Java half of Host.cs. */
public class Basket {
    static native void report(int total);

    static void add(String item, int price) {
        report(price);
    }

    static void fill() {
        add("tea", 250);
    }
}
